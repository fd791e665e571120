"""motewise synth"""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from motewise._common.names import listed
from motewise.errors import MotewiseError


def register(app: typer.Typer) -> None:
    app.command()(synth)


def synth(
    folder: Annotated[Path, typer.Argument(help="Where to write the recording.")],
    site: Annotated[Path | None, Option(help="Take classes and geometry from this site file.")] = None,
    nodes: Annotated[int | None, Option(help="With no site file: how many nodes.  [default: 4]")] = None,
    spacing_m: Annotated[float | None, Option(help="With no site file: along the road.  [default: 20]")] = None,
    setback_m: Annotated[float | None, Option(help="With no site file: from the centre line.  [default: 6]")] = None,
    one_side: Annotated[bool, Option("--one-side", help="With no site file: do not alternate sides.")] = False,
    pair_m: Annotated[float | None, Option(help="With no site file: two microphones a node, this far apart.")] = None,
    classes: Annotated[str | None, Option(help="With no site file: names.  [default: light,heavy]")] = None,
    minutes: float = 10,
    per_hour: Annotated[float, Option(help="Vehicles an hour, in both directions together.")] = 240,
    speed_kmh: Annotated[tuple[float, float], Option(metavar="LOW HIGH", help="Range of speeds.")] = (30, 60),
    mix: Annotated[str | None, Option(help="Shares of the classes, such as light=9,heavy=1.")] = None,
    platoon: Annotated[float, Option(help="Chance that a vehicle closely follows the one before.")] = 0.1,
    forward_share: Annotated[float, Option(help="Share that drives towards +x; 1 is a one-way street.")] = 0.5,
    most_at_once: Annotated[int | None, Option(help="Hold vehicles back so that no more are in the zone.")] = None,
    snr_db: Annotated[float, Option(help="A car at 6 m over the ambient sound.")] = 15,
    gain_db: Annotated[float, Option(help="Added at every microphone.")] = 0,
    heavy_db: Annotated[float, Option(help="A bus or lorry over a car.")] = 5,
    ambient: Annotated[str | None, Option(help="Kinds of ambient sound, such as wind,rain.  [default: all]")] = None,
    distractors_per_hour: Annotated[float, Option(help="Barks, bells, voices, horns and the like.")] = 60,
    wheelbase_m: Annotated[float, Option(help="Of a bus or lorry. Each end of a vehicle is then a source.")] = 0,
    stop_share: Annotated[float, Option(help="Share of vehicles that pull in for a while in the zone.")] = 0,
    fronts_m: Annotated[float, Option(help="Between house fronts, which echo; 0 is open ground.")] = 0,
    other_per_hour: Annotated[float, Option(help="Vehicles an hour on a parallel road. They get no labels.")] = 0,
    other_road_m: Annotated[float, Option(help="The y of that road.")] = 40,
    aircraft_per_hour: Annotated[float, Option(help="Aircraft overhead, about as loud as a car.")] = 0,
    gusts_db: Annotated[float | None, Option(help="Gusts of wind throughout, over a car at 6 m.")] = None,
    skew_deg: Annotated[float, Option(help="How far each pair's bar is turned from the road's line.")] = 0,
    clips: Annotated[Path | None, Option(help="Your own sound: a folder with a subfolder per class.")] = None,
    seed: int = 1,
    flac: Annotated[bool, Option("--flac", help="Write FLAC, which is smaller and slower than WAV.")] = False,
    replace: Annotated[bool, Option("--replace", help="Replace an earlier synthetic recording.")] = False,
) -> None:
    """Make a labelled recording of a simulated road."""
    from motewise._common.output import progress
    from motewise.site import load_site
    from motewise.synth import Road, street, synthesise

    layout: dict = {"nodes": nodes, "spacing_m": spacing_m, "setback_m": setback_m, "one_side": one_side or None}
    layout["pair_m"] = pair_m
    layout["classes"] = None if classes is None else listed(classes)
    layout = {name: value for name, value in layout.items() if value is not None}
    if site and layout:
        raise MotewiseError(f"--{next(iter(layout)).replace('_', '-')} conflicts with --site; set it in {site}")
    road = Road(
        minutes=minutes,
        per_hour=per_hour,
        speed_kmh=speed_kmh,
        mix=_shares(mix) if mix else None,
        platoon=platoon,
        forward_share=forward_share,
        most_at_once=most_at_once,
        snr_db=snr_db,
        gain_db=gain_db,
        heavy_db=heavy_db,
        ambient=listed(ambient.lower()) if ambient else Road.ambient,
        distractors_per_hour=distractors_per_hour,
        clips=clips,
        seed=seed,
        wheelbase_m=wheelbase_m,
        stop_share=stop_share,
        fronts_m=fronts_m,
        other_road_m=other_road_m,
        other_per_hour=other_per_hour,
        aircraft_per_hour=aircraft_per_hour,
        gusts_db=gusts_db,
        skew_deg=skew_deg,
    )
    road_site = load_site(site) if site else street(**layout)
    with progress("Synthesising", 60 * minutes) as advance:
        scene = synthesise(folder, road_site, road, flac=flac, replace=replace, advance=advance)
    counts = Counter(vehicle.name for vehicle in scene.vehicles)
    by_class = ", ".join(f"{counts[name]} {name}" for name in road_site.classes)
    heard_by = f"{len(scene.node_ids)} node{'s' * (len(scene.node_ids) > 1)}"
    print(f"{folder}: {minutes:g} min, {heard_by}, {len(scene.vehicles)} vehicles ({by_class})")


def _shares(text: str) -> dict[str, float]:
    try:
        return {name: float(share) for name, share in (part.rsplit("=", 1) for part in listed(text))}
    except ValueError:
        raise MotewiseError(f"--mix is {text!r}; write it like light=9,heavy=1") from None
