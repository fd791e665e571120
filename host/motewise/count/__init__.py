"""From audio or video files straight to a traffic report.

from motewise.count import count

report = count(["kerb.m4a"], pair_m=0.15, distance_m=6)
report.write("report.html")
"""

from motewise.count.counting import count

__all__ = ["count"]
