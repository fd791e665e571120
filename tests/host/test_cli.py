import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import motewise.cli
from motewise.cli import COMMANDS

_LOADED = """
import sys
from motewise.cli import main
try:
    main()
finally:
    print(*{"numba", "scipy", "pandas", "matplotlib", "sklearn"} & set(sys.modules), end="")
"""


def test_help_lists_every_command_with_its_whole_line(cli):
    listed = [line.split(maxsplit=1) for line in cli("--help").stdout.split("Commands:\n")[1].splitlines()]
    assert listed == [[name, summary] for name, (_, summary) in COMMANDS.items()]
    modules = {path.stem for path in Path(motewise.cli.__file__).parent.glob("[!_]*.py")}
    assert modules <= {module for module, _ in COMMANDS.values()}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_listed_command_exists(cli, command):
    assert f"Usage: motewise {command} " in cli(command, "--help").stdout


def test_version_and_a_misspelt_command(cli):
    assert cli("--version").stdout == f"motewise {version('motewise')}\n"
    assert "replay" in cli("repaly", status=2).stderr


def test_monitor_and_its_publisher_need_no_slow_import():
    script = "import motewise.monitor.view, motewise.mqtt, motewise.road.mqtt_state" + _LOADED
    done = subprocess.run([sys.executable, "-c", script, "--version"], capture_output=True, text=True)
    assert done.stdout == f"motewise {version('motewise')}\n", done.stderr


@pytest.mark.parametrize(
    "line", ["train none -o m", "replay starter none", "flash starter", "fuse apply none none", "locate find none none"]
)
def test_a_missing_file_is_refused_before_the_slow_imports(line, tmp_path):
    done = subprocess.run([sys.executable, "-c", _LOADED, *line.split()], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
