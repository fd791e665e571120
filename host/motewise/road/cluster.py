"""What a node and a head are given at start-up, whether they run on boards or in the simulator."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from motewise._common.names import quoted, suggestion
from motewise.errors import MotewiseError
from motewise.modelfile import load_model
from motewise.site import Site
from motewise_core.model import Model
from motewise_core.zone.fusion import FUSERS

STARTER = "starter"
POLICIES = ("always", "paper", "thrifty")
TRACKS = "tracks"  # the state follows from the vehicles being tracked


@dataclass(frozen=True)
class Methods:
    policy: str
    fusion: str
    idle_nodes: int = 1  # the paper's y
    idle_epochs: tuple[int, int] = (1, 1)  # the range of its t_idle


def load_road_model(name: str | Path) -> Model:
    """A road model from its file, or the built-in one for the word `starter`."""
    if str(name) == STARTER:
        from motewise.road.starter import starter_model

        return starter_model()
    return load_model(name, "road")


def class_names(model: Model) -> list[str]:
    return list(model.meta["classes"]) or ["unknown"]


def choose_methods(model: Model, site: Site, policy: str | None = None, fusion: str | None = None) -> Methods:
    """Settle the policy and fusion from the caller's wishes, then the site's, then the defaults."""
    if fusion:
        fusion = fusion.lower()
    elif policy and policy.lower() == "thrifty":
        fusion = None  # asking for thrifty sets the site's zone fuser aside
    else:
        fusion = site.fusion
    fusions = [TRACKS, *FUSERS]
    if fusion is not None and fusion not in fusions:
        raise MotewiseError(f"unknown fusion {quoted(fusion)}; {suggestion(fusion, fusions)}")
    if policy is None:
        # A fuser of zone reports needs a policy that sends them.
        policy = "always" if fusion in FUSERS and site.policy == "thrifty" else site.policy
    policy = policy.lower()
    if policy not in POLICIES:
        raise MotewiseError(f"unknown policy {quoted(policy)}; {suggestion(policy, POLICIES)}")
    if policy == "thrifty":
        if fusion in FUSERS:
            raise MotewiseError(f"policy thrifty does not work with fusion {fusion}; use policy always or paper")
        return Methods(policy, TRACKS)
    if "zone" not in model.meta:
        raise MotewiseError(
            f"this model has no zone tables, which policy {policy} needs; use thrifty, or train a model"
        )
    return Methods(policy, fusion or _best_zone_fusion(model, site))


def _best_zone_fusion(model: Model, site: Site) -> str:
    """Zone tables know how long a vehicle stays in a zone like their own; the tracker suits any."""
    stretch = model.meta["zone"]["length_m"] / (site.zone_m[1] - site.zone_m[0])
    return "neural" if 0.5 <= stretch <= 2 else TRACKS


def node_config(node_id: int, key: bytes, methods: Methods, settle_ms: int) -> dict[str, Any]:
    return {"id": node_id, "key": key.hex(), "policy": methods.policy, "settle_ms": settle_ms}


def head_config(site: Site, key: bytes, methods: Methods) -> dict[str, Any]:
    return {"key": key.hex(), "layout": site.layout(), **vars(methods)}
