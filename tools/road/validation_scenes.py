"""Render validation twins of the road benchmark from the training clips alone.

    python -m tools.road.validation_scenes ../shared OUT [--fold 0] [SCENE ...]

A third of the training recordists are held out. The twins to train on use the others, and every other twin
uses only the held-out ones, so designs and thresholds can be chosen without hearing a test clip.
"""

import argparse
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

FOLDS = 3
SETS = 2 * FOLDS * FOLDS  # each fold's recordists, on each variant of the streets, with two seeds
SCENES = {
    "train": "--minutes 60",
    "busy": "--minutes 40",
    "quiet": "--minutes 60 --per-hour 40",
    "noisy": "--minutes 40 --snr-db 5",
    "rush": "--minutes 20 --per-hour 600 --platoon 0.4 --most 8",
    "other": "--minutes 30 --nodes 3 --spacing-m 15 --setback-m 8 --one-side --speed-kmh 20 70 --gain-db -6",
    "level": "--minutes 40 --heavy-db 0",
    "empty": "--minutes 60 --per-hour 0",
    "slow": "--minutes 30 --per-hour 120 --speed-kmh 10 20",
    "fast": "--minutes 20 --speed-kmh 90 130",
}
# Shorter than the benchmark's streets, and with other layouts, speeds and mixes, so that nothing is tuned to those.
STREETS = {
    "open": "--minutes 20 --per-hour 360 --kmh 52 --heavy-share 0.1 --spacing-m 24 --setback-m 5",
    "gale": "--minutes 15 --per-hour 100 --gusts-db -4 --kmh 45 --spacing-m 18",
    "backstreet": "--minutes 15 --per-hour 50 --kmh 33 --other-road -26 450 --snr-db 24 --setback-m 5.5",
    "arterial": "--minutes 8 --per-hour 1500 --kmh 45 --fronts-m 26 --setback-m 6.5 --heavy-share 0.08",
    "shops": "--minutes 14 --per-hour 420 --kmh 28 --stopping 0.14 --fronts-m 20 --spacing-m 18",
    "night": "--minutes 24 --per-hour 15 --aircraft 25 --snr-db 30 --kmh 48",
    "terrace": "--minutes 16 --per-hour 320 --kmh 37 --fronts-m 16 --setback-m 5 --heavy-share 0.04 --heavy-db 4",
    "street-train": "--minutes 35 --fronts-m 21 --heavy-share 0.14",
    "lane": "--minutes 22 --per-hour 24 --kmh 28 --other-road 33 380 --snr-db 26 --spacing-m 21",
    "breeze": "--minutes 8 --per-hour 500 --gusts-db -6 --kmh 47",
}
# What differs in the other two variants. An option given again replaces the first.
_VARIANTS = {
    "open": ("--spacing-m 17 --setback-m 7 --kmh 38 --per-hour 280 --snr-db 15", "--one-side --kmh 60 --minutes 14"),
    "gale": ("--gusts-db -7 --spacing-m 23 --setback-m 6.5 --kmh 36 --per-hour 70", "--gusts-db -2 --kmh 50"),
    "backstreet": ("--other-road 36 300 --setback-m 6.5 --kmh 27 --spacing-m 22", "--other-road 24 700 --kmh 38"),
    "arterial": ("--per-hour 1100 --kmh 38 --fronts-m 21 --setback-m 5.5", "--per-hour 1700 --kmh 52 --spacing-m 23"),
    "shops": ("--per-hour 330 --kmh 33 --stopping 0.1 --fronts-m 17 --spacing-m 22", "--per-hour 500 --stopping 0.07"),
    "night": ("--aircraft 15 --snr-db 25 --kmh 40 --spacing-m 17", "--snr-db 33 --fronts-m 20 --minutes 16"),
    "terrace": ("--kmh 46 --fronts-m 21 --setback-m 6.5 --heavy-share 0.09", "--spacing-m 26 --per-hour 240"),
    "lane": ("--per-hour 16 --kmh 32 --other-road -28 480 --setback-m 6.5", "--kmh 26 --other-road 38 330 --snr-db 22"),
    "breeze": ("--per-hour 1100 --gusts-db -3 --minutes 6", "--per-hour 700 --gusts-db -10 --kmh 36 --fronts-m 22"),
}


def held_out(clips: Path, fold: int) -> set[Path]:
    """The clips of one fold. A vehicle clip is named RECORDIST-ID, and any other SOUND-ID."""
    vehicles = [path for kind in ("light", "heavy") for path in sorted((clips / kind).glob("*.flac"))]
    kinds_of = defaultdict(set)
    for path in vehicles:
        kinds_of[_prefix(path)].add(path.parent.name)
    # Deal out recordists of cars, of buses and of both separately, so that every fold has both classes.
    alike = defaultdict(list)
    for recordist in sorted(kinds_of):
        alike[frozenset(kinds_of[recordist])].append(recordist)
    recordists = {name for names in alike.values() for name in names[fold::FOLDS]}
    held = {path for path in vehicles if _prefix(path) in recordists}

    # Other clips name no recordist, but one person's uploads have neighbouring ids: keep runs together.
    sounds = defaultdict(list)
    for path in [*(clips / "ambient").glob("*.flac"), *(clips / "distractor").glob("*.flac")]:
        sounds[_prefix(path)].append(path)
    for paths in sounds.values():
        paths.sort(key=lambda path: int(path.stem.rpartition("-")[2]))
        held.update(paths[len(paths) * fold // FOLDS : len(paths) * (fold + 1) // FOLDS])
    return held


def _prefix(path: Path) -> str:
    return path.stem.rpartition("-")[0]


def split_clips(clips: Path, out: Path, fold: int) -> None:
    """Copy the clips to out/fit and out/held."""
    held = held_out(clips, fold)
    for path in clips.glob("*/*.flac"):
        folder = out / ("held" if path in held else "fit") / path.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / path.name)


def render(shared: Path, out: Path, name: str, number: int) -> None:
    """Make out/name for the set with this number, unless it is there."""
    fold, kind = number % FOLDS, (number + number // FOLDS) % FOLDS
    if (out / name).exists():
        return
    clips, options = out / f"clips{fold}", SCENES | STREETS
    if not clips.exists():
        split_clips(shared / "data/road/train", clips, fold)
    source = clips / ("fit" if name.endswith("train") else "held")
    variant = _VARIANTS[name][kind - 1] if kind and name in _VARIANTS else ""
    seed = 100 * (number + 1) + list(options).index(name)
    generate(shared, source, out / name, f"{options[name]} {variant} --seed {seed}")


def generate(shared: Path, clips: Path, scene: Path, options: str) -> None:
    """Run the benchmark's generator: that of untidy streets, if the scene is named after one."""
    script = shared / "tools" / ("make_street.py" if scene.name in STREETS else "make_scene.py")
    draft = scene.with_name("." + scene.name)
    subprocess.run([sys.executable, script, clips, draft, *options.split()], check=True, stdout=sys.stderr)
    draft.rename(scene)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path, help="the folder with data/road and tools/make_scene.py")
    parser.add_argument("out", type=Path)
    parser.add_argument("scenes", nargs="*", metavar="SCENE", help=f"default: {' '.join(SCENES | STREETS)}")
    parser.add_argument("--fold", type=int, choices=range(FOLDS), default=0)
    args = parser.parse_intermixed_args()
    if unknown := set(args.scenes) - set(SCENES | STREETS):
        parser.error(f"no scene is called {', '.join(sorted(unknown))}")

    for name in args.scenes or SCENES | STREETS:
        render(args.shared, args.out, name, args.fold)


if __name__ == "__main__":
    main()
