"""Settles a road cluster's policy and fuser."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from motewise._common.names import quoted, suggestion
from motewise.cluster.extensions import Extension, is_reference, load_reference
from motewise.errors import MotewiseError
from motewise_core.features.timing import slice_ms
from motewise_core.model import Model
from motewise_core.policies import POLICIES
from motewise_core.radio import wire
from motewise_core.road.policy import Policy
from motewise_core.zone.fusion import FUSERS

if TYPE_CHECKING:
    from motewise.site import Site

TRACKS = "tracks"  # the state follows from the vehicles being tracked
MAX_IDLE_EPOCHS = 100  # a node that is silent for much longer would seem dead


@dataclass(frozen=True)
class Methods:
    """`policy` and `fusion` are names. The specs are for `motewise_core.components`."""

    policy: str
    fusion: str
    policy_spec: Any
    fuser_spec: Any = None  # None unless the nodes send zone reports
    site_folder: Path | None = None  # where the code that a site file names is, if it may name any
    windows: bool = False  # the head's radio is off between windows


def choose_methods(
    model: Model,
    site: "Site",
    policy: object = None,
    fusion: object = None,
    *,
    idle_nodes: int | None = None,
    idle_epochs: tuple[int, int] | None = None,
    site_folder: Path | None = None,
) -> Methods:
    """From the caller's wishes, then the site's, then the defaults. Each is a name, FILE.py:NAME, a class or an object.

    The site file can name code only if `site_folder` is given, since a recording's may have come from anywhere.
    """
    chosen = _resolve("policy", policy, Path()) if policy else None
    if fusion:
        fuser = _resolve("fusion", fusion, Path())
    elif site.fusion and (chosen is None or _sends_reports(chosen)):
        fuser = _resolve("fusion", site.fusion, site_folder)
    else:
        fuser = None
    wants_reports = fuser not in (None, TRACKS)
    if chosen is None:
        chosen = (
            "always" if wants_reports and site.policy == "thrifty" else _resolve("policy", site.policy, site_folder)
        )
    policy_spec = _policy_spec(chosen, _idle_options(chosen, site, idle_nodes, idle_epochs))
    if not _sends_reports(chosen):
        if wants_reports:
            raise MotewiseError(
                f"policy {_name(chosen)} does not work with fusion {_name(fuser)}; use policy always or paper"
            )
        return Methods(_name(chosen), TRACKS, policy_spec, None, site_folder, _has_windows(model, site))
    if "zone" not in model.meta:
        raise MotewiseError(
            f"this model has no zone tables, which policy {_name(chosen)} needs; use thrifty, or train a model"
        )
    fuser = fuser or _best_zone_fusion(model, site)
    if isinstance(fuser, Extension):
        return Methods(_name(chosen), _name(fuser), policy_spec, fuser, site_folder)
    built_in = FUSERS["vote" if fuser == TRACKS else fuser]  # beside `tracks`, the vote gives st and rsv
    return Methods(_name(chosen), fuser, policy_spec, (":".join(built_in), None), site_folder)


def only_sights(site: "Site") -> bool:
    """Whether, by the site file alone, its nodes send nothing but sightings. They then run at 80 MHz.

    Zone reports and other sensors need a head that answers at any time.
    """
    is_zoned = site.policy in POLICIES and POLICIES[site.policy].sends_reports or site.fusion not in (None, TRACKS)
    return not is_zoned and _has_only_microphones(site)


def _has_only_microphones(site: "Site") -> bool:
    return all(sensor.model_kind == "road" for sensor in site.sensors)


def _has_windows(model: Model, site: "Site") -> bool:
    """A node can send only between slices, so a window must outlast one."""
    is_wanted = site.head.power == "battery" and _has_only_microphones(site)
    return is_wanted and slice_ms(model.meta["signal"]) <= wire.SLICE_MS


def _resolve(what: str, wish: object, folder: Path | None) -> str | Extension:
    if isinstance(wish, str) and not is_reference(wish):
        names = list(POLICIES) if what == "policy" else [TRACKS, *FUSERS]
        if wish.lower() not in names:
            raise MotewiseError(f"unknown {what} {quoted(wish)}; {suggestion(wish.lower(), names)}")
        return wish.lower()
    if isinstance(wish, str):
        if folder is None:
            raise MotewiseError(
                f"the recording's site file names code as its {what}, {quoted(wish)}; "
                f"give that as --{what} if you trust it, or else a built-in one"
            )
        wish = load_reference(wish, folder)
    extension = Extension(wish)
    if what == "policy" and not issubclass(extension.type, Policy):
        raise MotewiseError(f"{_name(extension)} is no policy; make it a subclass of motewise_core.road.policy.Policy")
    if what == "fusion" and not all(hasattr(extension.type, method) for method in ("fuse", "outlier")):
        raise MotewiseError(f"{_name(extension)} is no fuser; give it `lag_epochs`, `fuse` and `outlier`")
    return extension


def _name(chosen: str | Extension | None) -> str:
    if not isinstance(chosen, Extension):
        return str(chosen)
    return next((name for name, kind in POLICIES.items() if kind is chosen.type), chosen.type.__name__)


def _policy_object(chosen: str | Extension) -> Policy:
    return chosen() if isinstance(chosen, Extension) else POLICIES[chosen]()


def _sends_reports(chosen: str | Extension) -> bool:
    return _policy_object(chosen).sends_reports


def _idle_options(
    chosen: str | Extension, site: "Site", idle_nodes: int | None, idle_epochs: tuple[int, int] | None
) -> dict[str, Any]:
    """The paper's y and t_idle."""
    wishes: dict[str, Any] = {"idle_nodes": idle_nodes, "idle_epochs": idle_epochs}
    options = {name: value for name, value in wishes.items() if value is not None}
    if not hasattr(_policy_object(chosen), "idle_nodes"):
        if options:
            raise MotewiseError(f"policy {_name(chosen)} has no {' or '.join(options)}; add --policy paper")
        return {}
    options = {name: getattr(site, name) for name in wishes if getattr(site, name) is not None} | options
    if options.get("idle_nodes", 0) < 0:
        raise MotewiseError(f"idle_nodes is {options['idle_nodes']}; give 0 or more")
    shortest, longest = options.get("idle_epochs", (1, 1))
    if not 1 <= shortest <= longest <= MAX_IDLE_EPOCHS:
        raise MotewiseError(f"idle_epochs is {shortest} to {longest}; give a range within 1 to {MAX_IDLE_EPOCHS}")
    return options


def _policy_spec(chosen: str | Extension, options: dict[str, Any]) -> Any:
    policy = _policy_object(chosen)
    vars(policy).update(options)
    return Extension(policy).spec() if isinstance(chosen, str) else Extension(policy) if options else chosen


def _best_zone_fusion(model: Model, site: "Site") -> str:
    """Zone tables know how long a vehicle stays in a zone like their own; the tracker suits any."""
    stretch = model.meta["zone"]["length_m"] / (site.zone_m[1] - site.zone_m[0])
    return "neural" if 0.5 <= stretch <= 2 else TRACKS
