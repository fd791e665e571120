import pytest

from motewise.errors import MotewiseError
from motewise.recording import Label, read_labels, write_labels

CLASSES = ["light", "Heavy goods"]
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\t{}\n" + "".join(
    f"{number}\t{view} 1\t1\t{times}\t0.0\t8000.0\t{name}\n"
    for number, times, name in [(1, "1.5\t4.0", "light"), (2, "62.25\t62.25", "heavy goods")]
    for view in ("Waveform", "Spectrogram")
)
SPELLINGS = {
    "audacity": "1.500000\t4.000000\tlight\n62.250000\t62.250000\tHeavy goods\n",
    "decimal commas": "1,500000\t4,000000\tLIGHT\r\n62,250000\t62,250000\theavy_goods \r\n",
    "spectral": "1.5\t4\tlight\n\\\t100.0\t2000.0\n62.25\t62.25\theavy goods\n\\\t-1.0\t-1.0\n",
    "unsorted, by spaces": "62.25 62.25 heavy goods\n1.5 4 light\n",
    "raven": RAVEN.format("Annotation"),
    "raven, own column": RAVEN.format("What passed"),
    "csv": "class,End,Start,remark\nlight,4,1.5,wet\nheavy goods,,62.25,\n",
    "durations": "start;duration;label\n0:01,5;2,5;light\n0:01:02,25;0;heavy goods\n",
    "milliseconds": "start (ms),end (ms),type\n1500,4000,light\n62250,62250,heavy goods\n",
}


@pytest.fixture
def labels(tmp_path):
    def read(text, classes=CLASSES):
        (tmp_path / "labels.txt").write_bytes(text.encode())
        return read_labels(tmp_path / "labels.txt", classes)

    return read


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_format_gives_the_same_labels(labels, spelling):
    assert labels(SPELLINGS[spelling]) == [(1.5, 4, "light"), (62.25, 62.25, "Heavy goods")]


@pytest.mark.parametrize("text", ["time,class\n7.5,light\n", "7.5,light", "7.5\t7.5\tlight"])
def test_a_single_point(labels, text):
    assert labels(text) == [(7.5, 7.5, "light")]


def test_classes_may_be_numbers_or_left_out_where_there_is_one(labels):
    assert labels("1\t2\t2\n3\t4\t1\n", ["1", "2"]) == [(1, 2, "2"), (3, 4, "1")]
    assert labels("1\t2\t\n3\t3\t\n", ["car"]) == [(1, 2, "car"), (3, 3, "car")]
    assert labels("") == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\t2\tlight\n3\t4\tligth\n", "line 2: 'ligth'.*did you mean 'light'"),
        ("1\t2\tlight\n3\t4\t\n", "line 2: the label has no class"),
        ("1\t2\tunknown\n", "line 1: the drafted label still needs its class"),
        ("5\t2\tlight\n", "line 1: '2'.*before the label's start"),
        ("-5\t2\tlight\n", "line 1: '-5'.*before the recording begins"),
        ("abc\t2.5\tlight\n3\t4\tlight\n", "line 1: 'abc'.*not a number"),
        ("when,class\n3,light\n", "no column 'start_s'"),
        ("Remember to label this\n", ""),
        ("start,end,class\nsoon,later,light\n", ""),
    ],
)
def test_a_fault_names_the_line(labels, text, message):
    with pytest.raises(MotewiseError, match=f"labels.txt.*{message}"):
        labels(text)


def test_written_labels_read_back(tmp_path):
    names = ["a, b; c", '"quoted" name', "# 1", "貨物車", "NA"]
    written = [Label(at + 0.125, at + 0.125 + at % 2, name) for at, name in enumerate(names)]
    write_labels(reversed(written), tmp_path / "labels.txt")
    assert read_labels(tmp_path / "labels.txt", names) == written
