import numpy as np
import pytest

from motewise.errors import MotewiseError
from motewise.fuse import apply_table, train_table
from motewise.fuse.missing_codes import blanked, find_codes
from motewise.tables import read_table

RNG = np.random.default_rng(0)
GAS = np.round(RNG.uniform(1, 4, 120), 2)


@pytest.mark.parametrize("code", [-200, -999, -9999.9, -1, 9999, 99.9, -127, 65535])
def test_a_code_is_found(code):
    assert find_codes([np.append(GAS, [code, code, np.nan])]) == [code]


@pytest.mark.parametrize(
    "column",
    [
        np.append(GAS + 500, [0] * 50),  # a machine that is off
        np.append(RNG.uniform(40, 100, 200), [100] * 30),  # humidity
        np.append(np.round(RNG.lognormal(3, 1.5, 300)), 999),
        np.arange(-200.0, 50, 5),
        np.array([-1.0, 0, 1, 2]),
        np.array([0.0, 255]),
    ],
)
def test_real_extremes_are_kept(column):
    assert find_codes([column]) == []
    assert not np.isnan(blanked(column, [-1])).any()


def table_with(tmp_path, code, **options):
    rows = [
        f"13/3/21;{at % 24:02}.00.00;{code if at % 7 == 2 else gas};{code if at % 11 == 3 else 300 * gas:.0f};{gas**2}"
        for at, gas in enumerate(GAS)
    ]
    (tmp_path / "air.csv").write_text("\n".join(["Date;Time;gas;cell_a;cell_b", *rows]).replace(";", ","))
    return read_table(tmp_path / "air.csv", **options)


def test_a_code_is_not_learnt_or_applied(tmp_path):
    table = table_with(tmp_path, -200)
    trained = train_table(table, "gas", inputs=["Time", "cell_a", "cell_b"], method="linear")
    assert "-200 is taken to mean missing, in 28 cells" in trained.notes[0]
    assert np.abs(apply_table(trained.model, table).values - GAS).max() < 0.3


def test_an_unusual_code_is_asked_about_and_remembered(tmp_path):
    with pytest.raises(MotewiseError, match="line 4: '-77' in gas is far from every other value; give --missing=-77"):
        train_table(table_with(tmp_path, -77), "gas")
    model = train_table(table_with(tmp_path, -77, missing=["-77"]), "gas", method="linear").model
    assert np.abs(apply_table(model, table_with(tmp_path, -77)).values - GAS).max() < 0.3
