"""Write the manual's tables of figures.

    python -m tools.figures ../shared [--chip QEMU IMAGE] [--only tools.road.accuracy ...]

A page holds each table between `<!-- figures: MODULE ARGUMENTS -->` and `<!-- end -->`. This runs the module, with
SHARED, QEMU and IMAGE filled in, and puts the Markdown tables that it prints between the two. SCENES is the folder in
which `tools.road.accuracy` keeps the test scenes.
"""

import argparse
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

from motewise.runtimes import cache_folder

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^(<!-- figures: ([^\n]+) -->\n).*?^(<!-- end -->)$", re.MULTILINE | re.DOTALL)
TARGET_MISSED = 1


def printed_tables(command: list[str]) -> tuple[str, bool]:
    """Also whether it met its targets. A tool that misses one still gives its figures. One that crashes gives none."""
    done = subprocess.run([sys.executable, "-m", *command], cwd=ROOT, capture_output=True, text=True)
    lines = groupby(done.stdout.splitlines(), lambda line: line.startswith("|"))
    tables = ["\n".join(rows) for is_table, rows in lines if is_table]
    if done.returncode not in (0, TARGET_MISSED) or "Traceback" in done.stderr or not tables:
        sys.exit(f"{shlex.join(command)} gave no figures:\n{done.stderr[-2000:]}")
    return "\n\n".join(tables), done.returncode == 0


def rewrite(page: Path, paths: dict[str, str], wanted: Callable[[list[str]], bool]) -> list[str]:
    """Returns the commands that missed a target. Each block is saved as it is done, since some take minutes."""
    missed = []
    for stated in [block[2] for block in BLOCK.finditer(page.read_text("utf-8"))]:
        words = shlex.split(stated)
        if not wanted(words):
            continue
        print(f"{page.name}: {stated}", flush=True)
        filled = [re.sub(r"^(SHARED|SCENES|QEMU|IMAGE)\b", lambda name: paths[name[0]], word) for word in words]
        tables, is_met = printed_tables(filled)
        text = page.read_text("utf-8")
        block = next(block for block in BLOCK.finditer(text) if block[2] == stated)
        page.write_text(f"{text[: block.end(1)]}\n{tables}\n\n{text[block.start(3) :]}", "utf-8")
        if not is_met:
            missed.append(stated)
    return missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path, help="the folder of reference data")
    parser.add_argument("--chip", nargs=2, type=Path, metavar=("QEMU", "IMAGE"), help="also the emulated chip's tables")
    parser.add_argument("--only", nargs="+", default=[""], metavar="COMMAND", help="the blocks that start so")
    args = parser.parse_args()
    given = zip(("SHARED", "QEMU", "IMAGE"), (args.shared, *(args.chip or ())), strict=False)
    paths = {name: str(path.resolve()) for name, path in given} | {"SCENES": str(cache_folder() / "scenes/test")}

    def wanted(words: list[str]) -> bool:
        return shlex.join(words).startswith(tuple(args.only)) and ("QEMU" in paths or "QEMU" not in words)

    missed = [each for page in sorted((ROOT / "docs").glob("*.md")) for each in rewrite(page, paths, wanted)]
    if missed:
        sys.exit(f"The tables are written, but these missed a target: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
