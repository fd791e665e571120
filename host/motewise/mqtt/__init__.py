"""Publishes a log to an MQTT broker and Home Assistant, and collects many logs into one. See docs/permanent.md.

broker = Broker.from_url("mqtts://broker.example.org")
with Publisher("count.db", SiteInfo.of(site), broker) as publisher:
    monitor(site, "count.db", observers=[publisher])

collect(broker, "all.db")  # on another computer
"""

from motewise.mqtt.broker import Broker
from motewise.mqtt.collector import Collected, collect
from motewise.mqtt.publisher import Publisher
from motewise.mqtt.topics import slug

__all__ = ["Broker", "Collected", "Publisher", "collect", "slug"]
