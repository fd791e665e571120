"""Counts as tube counters, cameras and survey firms export them. Each holds 42 vehicles from 08:00 to 08:30."""

from datetime import date, time

import pytest
import xlsxwriter

from motewise.errors import MotewiseError
from motewise.report import HandOptions, build_report
from tests.host.report.logs import MINUTE
from tests.host.report.test_against import START, log  # noqa: F401

PREAMBLE = """Tube counter report
Site:\t[12] Mill Lane
Direction:\t7 - North bound A>B, South bound B>A. Lane: 0
Survey Duration:\t01:53 13 June 2027 => 00:25 18 June 2027,
Included classes:\t1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12
Column Legend:
 0  [Time] \t24-hour time (0000 - 2359)
 1  [Total] \tNumber in time step
 2  [Cls] \tClass totals
 3  [Mean] \tAverage speed

"""
DFT = (
    "count_point_id,direction_of_travel,year,count_date,hour,region_id,road_name,easting,link_length_km,pedal_cycles,"
    "two_wheeled_motor_vehicles,cars_and_taxis,buses_and_coaches,LGVs,HGVs_2_rigid_axle,HGVs_6_articulated_axle,"
    "all_HGVs,all_motor_vehicles\n"
    "946,N,2027,2027-06-14 00:00:00,8,5,A1,4100,0.7,9,1,40,2,10,3,4,7,60\n"
    "946,S,2027,2027-06-14 00:00:00,8,5,A1,4100,0.7,8,0,10,1,5,2,2,4,20\n"
)
TURNS = "Time,A to B,,A to C,,B to A,\n,Car,HGV,Car,HGV,Car,HGV\n08:00,10,2,7,7,6,3\n08:15,11,1,7,7,6,3\n"
SHEETS = {
    "row numbers": '6/14/2027\n8:00 AM\n"901"\n"Number","Date","Time","Channel 1","Channel 2"\n'
    "97,6/14/2027,8:00 AM,11,10\n98,6/14/2027,8:15 AM,12,9\n",
    "camera": "Segment ID,Street,Date and Time (Local),Pedestrian Total,Bike Total,Car Total,Large vehicle Total,"
    "Night Total,Speed V85 km/h,Speed Car 0-10 km/h (%),Car (A > B),Car (B > A),Heavy (A > B),Heavy (B > A),Uptime\n"
    "9001,Mill,2027-06-14 08:00,9,7,16,5,0,40,12,8,8,2,3,0.8\n9001,Mill,2027-06-14 08:15,9,7,17,4,0,40,2,9,8,2,2,1\n",
    "camera, scaled": "instance_id,date,interval,uptime,heavy,car,bike,heavy_lft,heavy_rgt,car_lft,car_rgt,direction\n"
    "-1,2027-06-14T07:00:00.000Z,quarterly,0.75,5.3,16.1,3,5.3,0,8,8.1,1\n"
    "-1,2027-06-14T07:15:00.000Z,quarterly,0.75,4,16.8,3,2,2,8,8.8,1\n"
    "-1,2027-06-14T07:45:00.000Z,quarterly,0,0,0,0,0,0,0,0,1\n",
    "named total": "Period,June 14, 2027 - June 15, 2027,\n,\nTime,77-1000,77-1000 IN,77-1000 OUT,\n"
    "2027-06-14 08:00:00,21,11,10,\n2027-06-14 08:15:00,21,12,9,\n",
    "both directions": "start,end,direction,light,heavy\n08:00,08:30,north,30,2\n08:00,08:30,south,3,7\n"
    "08:00,08:30,Two-way,33,9\n",
    "other directions": "start,end,dir,total\n08:00,08:30,to town,30\n,,from town,12\n",
    "total column": "start,end,Cars,Vans,HGV,Total vehicles,% HGV,PCU\n08:00,08:30,30,3,9,42,21,55\n",
    "total with bicycles": "Time,P/C,M/C,Car,LGV,OGV1,OGV2,PSV,Total\n0800-0830,5,1,29,3,4,3,2,47\n",
    "subtotals": "Time,Car,LGV,Total lights,OGV1,OGV2,HGV\n08.00 - 08.30,30,3,33,5,4,9\n",
    "a van beside the site's classes": "start,end,light,van,heavy\n08:00,08:30,30,3,9\n",
    "sums named by their parts": "start,end,Cars,Vans,Cars and vans,HGV,Total cars and HGV\n08:00,08:30,30,3,33,9,42\n",
    "number": "start,end,class,number\n08:00,08:30,light,33\n08:00,08:30,heavy,9\n08:00,08:30,Total,42\n"
    "08:00,08:30,pedal cycle,4\n",
    "ending": "Time ending,light,heavy\n08:15,16,5\n08:30,17,4\n",
    "last minute": "Report Date,Time Period Ending,Time Interval,0 - 520 cm,521 - 660 cm,Avg mph,Total Volume\n"
    "14/06/2027 00:00:00,08:14:00,32,16,5,50,21\n14/06/2027 00:00:00,08:29:00,33,17,4,51,21\n",
    "inclusive ends": "from,to,count\n08:00,08:14,21\n08:15,08:29,21\n",
    "utc": "Time (UTC),Volume\n2027-06-14 07:00,21\n2027-06-14 07:15,21\n",
    "12 hours": "Interval,NB,SB,Total\n8:00-8:15 AM,11,10,21\n8:15-8:30 AM,12,9,21\n",
    "grouped": "Client:,Council\nDate:,14/06/2027\n,Northbound,,,Southbound,,\nTime,Car,HGV,Total,Car,HGV,Total\n"
    "08:00,15,1,16,1,4,5\nHourly Total,15,1,16,1,4,5\n08:15,15,1,16,2,3,5\nTotal,30,2,32,3,7,10\nAverage,1,1,1,1,1,1\n",
    "class report": PREAMBLE + "* Monday, 14 June 2027\nTime  Total  Cls  Cls  Mean  Vpp\n   1  2   85\n"
    "0800  21  16  5  31.2  36.0\n0815  21  17  4  30.1  35.5\n\nIn profile:\tVehicles = 42 / 200 (21.00%)\n",
    "class report, tabs": PREAMBLE + "Time\tTotal\tCls\tCls\tMean\tVpp\n\t\t1\t2\t\t85\n"
    "0800\t21\t16\t5\t31.2\t36.0\n0815\t21\t17\t4\t30.1\t35.5\n",
    "rules": "Count at Mill Lane\n==========\nstart | end | light | heavy\n------|-----|-------|------\n"
    "08:00 | 08:30 | 33 | 9\n----------\n",
}


@pytest.fixture
def compare(log, tmp_path):  # noqa: F811
    def run(text, **options):
        (tmp_path / "hand.csv").write_text(text, "utf-8")
        report = build_report(log, against=tmp_path / "hand.csv", hand_options=HandOptions(**options))
        return report.surveys[0].comparison

    return run


def parts(found):
    return {name: pair.by_hand for name, pair in found.parts}


@pytest.mark.parametrize("name", SHEETS)
def test_every_vehicle_is_taken_once(compare, name):
    found = compare(SHEETS[name])
    assert found.total == (42, 40, 30 * MINUTE) and found.intervals[0].start_ms == START


def test_the_survey_classes_become_the_sites(compare):
    assert compare(DFT).intervals[0].pair[::2] == (80, 60 * MINUTE)
    found = compare(SHEETS["total with bicycles"], classes=["M/C,car,LGV=light", "OGV1,OGV2,PSV=heavy"])
    assert parts(found) == {"light": 33, "heavy": 9}


def test_a_junction_needs_its_movements_named(compare):
    with pytest.raises(
        MotewiseError, match="'a to b', 'a to c', 'b to a' are not of the site's directions.*--direction"
    ):
        compare(TURNS)
    found = compare(TURNS, directions=["A to B=north", "B to A=south", "A to C=none"])
    assert parts(found) == {"north": 24, "south": 18}
    assert compare(TURNS, count=["A to B*", "B to A*"]).total.by_hand == 42


@pytest.mark.parametrize(
    ("text", "options", "sums"),
    [
        ("time,K7,K8\n08:00,16,5\n08:15,17,4", {"count": ["K7", "K8"]}, (42, 40)),
        ("time,K7,K8\n08:00,16,5\n08:15,17,4", {"classes": ["K7=light", "K8=none"]}, (33, 30)),
        ("time,total\n08:15,21\n08:30,21", {"times": "end"}, (42, 40)),
        ("time,total\n08:00,21\n08:15,-1", {"missing": ["-1"]}, (21, 20)),
        ("id,start,end,total\n1,08:00,08:15,21\n2,08:00,08:15,90", {"where": ["id=1"]}, (21, 20)),
        ("Direction: Northbound\ntime,total\n08:00,14\n08:15,15", {}, (29, 30)),
        ("No,time,class,speed\n1,08:00:30,car,31\n2,08:01:31,bike,9\n3,08:02:29,car,28", {}, (2, 4)),
        (
            PREAMBLE + "  Date-Time Speed Dir Span Ax Cl\n2027-06-14 08:00:30 27.2 N0 2.4 2 1\n"
            "2027-06-14 08:00:41 31.0 S1 5.4 3 4\n2027-06-14 08:01:30 31.0 N0 2.4 2 1\n",
            {},
            (3, 3),
        ),
    ],
)
def test_what_the_user_or_the_sheet_says_is_followed(compare, text, options, sums):
    assert compare(text, **options).total[:2] == sums


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,K7,K8\n08:00,16,5\n08:15,17,4", "'K7', 'K8' count vehicles.*--count"),
        ("start,end,class,cnt\n08:00,08:15,light,16\n08:00,08:15,heavy,5", "'cnt'.*--count"),
        ("time,class,cnt\n08:00,light,16\n08:00,heavy,5", "'cnt'.*--count"),
        ("time,Car,HGV,Car park spaces\n08:00,16,5,200", "'Car park spaces' count vehicles"),
        ("time,Left,Ahead,Right,Total\n08:00,4,12,5,21", "'ahead', 'left', 'right' are not.*--direction"),
        ("time,speed\n08:00,31\n08:15,30", "no column of counts"),
        ("time,Channel 1\n08:00,16\n08:15,17", "'channel 1'.*--direction"),
        ("time,HGV\n08:00,6\n08:15,7", "heavy vehicles only.*--class"),
        ("time,bikes,total\n08:00,6,27\n08:15,7,28", "may include 'bikes'.*--count"),
        ("time,car,van,total\n08:00,16,7,20\n08:15,17,7,20", "add up to more than 'total'"),
        ("Direction: Eastbound\ntime,total\n08:00,14\n08:15,15", "'east'.*--direction"),
        ("Date: 21/06/2027\ntime,total\n08:00,14\n08:15,15", "nothing was observed"),
    ],
)
def test_what_is_not_understood_is_asked_about(compare, text, message):
    with pytest.raises(MotewiseError, match=message):
        compare(text)


def test_a_workbook_with_merged_headings(cli, log, tmp_path):  # noqa: F811
    with xlsxwriter.Workbook(tmp_path / "count.xlsx") as book:
        book.add_worksheet("Notes").write_row(0, 0, ["Weather", "dry"])
        day, clock = (book.add_format({"num_format": each}) for each in ("dd/mm/yyyy", "hh:mm"))
        for name, cars in ("Site 1", 99), ("Site 2", 15):
            sheet = book.add_worksheet(name)
            sheet.merge_range("D2:E2", "Northbound")
            sheet.merge_range("F2:G2", "Southbound")
            sheet.write_row("B3", ["Date", "Time", "Car", "OGV1", "Car", "OGV1"])
            sheet.write_datetime("B4", date(2027, 6, 14), day)
            for row, minute in (3, 0), (4, 15):
                sheet.write_datetime(row, 2, time(8, minute), clock)
                sheet.write_row(row, 3, [cars, 1, 2, 3])
    command = ("report", log, "--against", "count.xlsx", "--class", "car=light", "--class", "OGV1=heavy")
    assert "'Site 1', 'Site 2'; choose with --sheet" in cli(*command, cwd=tmp_path, status=2).stderr
    assert "40 against 42 by hand" in cli(*command, "--sheet", "site 2", cwd=tmp_path).stdout
