"""Simulated streets as one node hears them: recorded vehicles at any speed, distance and density, in any weather."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.signal import lfilter

from motewise.road.follower_training.traces import TRAFFIC
from motewise.synth.sound import log_uniform
from motewise_core.features.timing import slice_ms
from tools.road.pretraining.disturbances import Disturbances
from tools.road.pretraining.noise import NoiseGenerator
from tools.road.pretraining.power import to_decibels, to_levels, to_power
from tools.road.pretraining.templates import Templates
from tools.road.pretraining.traffic import Flow, TrafficSimulator

if TYPE_CHECKING:
    from motewise_core.features.timing import Signal

STREET_SLICES = 512
# A calm street has free traffic at any speed, in the open, with only steady background and transients.
# Slow traffic has its own kind, or its few passes would be outnumbered by gusts and aircraft.
# A stream has vehicles nose to tail, which would otherwise be taken for waves. In town they stop, between houses.
# The first share is for the usual detector, and the second for that of gusts, which must also know when they are over.
_SHARES = {
    "empty": (0.17, 0.08),
    "calm": (0.08, 0.01),
    "slow": (0.05, 0.01),
    "free": (0.18, 0.04),
    "town": (0.06, 0.02),
    "stream": (0.05, 0.01),
    "dense": (0.11, 0.02),
    "windy": (0.19, 0.79),
    "beside": (0.11, 0.02),
}
_DISTURBANCE = {"empty": 3.5, "calm": 0, "slow": 0.3, "stream": 0.3}  # scales the chance of each other sound
_HEADWAYS_S = {"dense": (2.5, 8), "free": (7, 140), "windy": (10, 400)}
_VEHICLE_DB = 100.0  # on the scale of `levels_q4`: -40 dBFS
_RIVAL_DB = -11  # another sound this close to the usual vehicle may be taken for one, or hide one
_RIVAL_SHARE = 0.08  # of a street's time


class Passes(NamedTuple):
    """Times and widths are in slices, and slice `i` is centred on `i`."""

    times: np.ndarray
    widths: np.ndarray
    shares_db: np.ndarray
    classes: np.ndarray


class Street(NamedTuple):
    levels_q4: np.ndarray
    near: Passes
    far: Passes  # on another road
    causes: np.ndarray  # [slices, 2]: whether gusts, and that road, rival the vehicles
    is_dense: bool


class StreetSimulator:
    def __init__(self, templates: Templates, signal: "Signal", rng: np.random.Generator) -> None:
        self._noise = noise = NoiseGenerator(signal, templates, rng)
        self._slice_s = slice_s = slice_ms(signal) / 1000
        self._rng = rng
        self._templates = len(templates.classes)
        self._traffic = TrafficSimulator(templates, noise, slice_s, rng)
        self._disturbances = Disturbances(noise, slice_s, rng)
        totals_db = to_decibels(to_power(templates.spectra_db).sum(axis=1, keepdims=True))
        self._usual_db = float((templates.spectra_db - totals_db)[:, TRAFFIC].mean())

    def street(self, for_gusts: bool = False) -> Street:
        rng, noise = self._rng, self._noise
        slices = STREET_SLICES
        kind = str(rng.choice(list(_SHARES), p=[shares[for_gusts] for shares in _SHARES.values()]))
        likelihood = _DISTURBANCE.get(kind, 0.7)
        flow = self._flow(kind)
        near = self._traffic.sound(flow, slices)
        power = own = near.power
        if kind == "dense" and rng.random() < 0.7:  # the roar of the junction and the streets around
            power = power + self._spectrum(12) * self._roar(slices) * np.float32(10 ** rng.uniform(-1.2, 0.3))
        if len(near.times) and rng.random() < 0.06:
            sounding = near.attenuation[:, rng.integers(len(near.times)), None]
            power = power + sounding * self._disturbances.siren(slices) * np.float32(10 ** rng.uniform(0, 2))
        has_other_road = kind == "beside"
        far = self._traffic.sound(self._other_road(flow) if has_other_road else replace(flow, lanes_m=()), slices)
        far_power = far.power * np.float32(10 ** rng.uniform(-1.6, -0.4))
        wind = self._disturbances.wind(slices) if kind == "windy" or rng.random() < 0.04 * likelihood else 0 * power
        blowing = self._disturbances.spell(slices) if rng.random() < 0.4 else np.ones((slices, 1), np.float32)
        wind, is_windy = wind * blowing, blowing[:, 0] > 0
        is_smooth = kind in ("calm", "stream") and rng.random() < 0.4
        power = (power + far_power) * (noise.scatter(slices) if is_smooth else noise.texture(slices))
        others = wind + self._other_sounds(slices, likelihood)
        power += others * noise.texture(slices)
        if rng.random() < 0.05 * max(likelihood, 1):
            steady = self._disturbances.steady(slices, self._spectrum(1))
            power += steady * (noise.scatter(slices) if rng.random() < 0.6 else noise.texture(slices))
            others += steady
        rivals = others + far_power
        snr_db = rng.triangular(0, 14, 28 if kind == "slow" else 40) + 6 * (kind in ("dense", "windy", "beside"))
        power += noise.background(slices) * np.float32(10 ** (-snr_db / 10))
        for _ in range(rng.poisson(2)):
            transient = noise.transient() * np.float32(10 ** rng.uniform(-1.5, 0.6))
            at = rng.integers(slices - len(transient))
            power[at : at + len(transient)] += transient

        return Street(
            to_levels(power * to_power(_VEHICLE_DB + self._recorder_db(power) + self._fade_in_db(slices))),
            Passes(near.times, near.apparent_widths(), near.shares_db(own, rivals), near.classes),
            Passes(far.times, far.apparent_widths(), np.zeros(len(far.times)), far.classes),
            np.column_stack(
                [
                    is_windy & self._is_rival(wind[is_windy], power[is_windy]),
                    np.full(slices, self._is_rival(far_power, power)),
                ]
            ),
            kind == "dense",
        )

    def _flow(self, kind: str) -> Flow:
        rng = self._rng
        if kind in ("calm", "slow"):
            speed_m_s = log_uniform(rng, 2.5, 36 if kind == "calm" else 8)
            headway_s = log_uniform(rng, 10, 80) * max(1, 4 / speed_m_s)
            return Flow(
                rng.uniform(4.5, 10),
                speed_m_s,
                headway_s,
                platoon=rng.choice([0, 0.4, 0.8], p=(0.65, 0.2, 0.15)),
                variety=min(rng.uniform(0, 3), 1),
                irregularity=rng.uniform(0, 0.4 if kind == "calm" else 1),
                is_familiar=rng.random() < 0.85,
            )
        speed_m_s = np.exp(rng.normal(np.log(11.5), 0.25)) if rng.random() < 0.6 else log_uniform(rng, 2.7, 36)
        range_m = rng.uniform(3.8, 10)
        span_s = (rng.uniform(0, 40), rng.uniform(40, 120)) if rng.random() < 0.35 else Flow.span_s
        if kind == "town":
            return Flow(
                range_m,
                rng.uniform(5.5, 11),
                log_uniform(rng, 8, 30),
                platoon=rng.choice([0, 0.3]),
                stop_share=rng.uniform(0.05, 0.3),
                fronts_m=2 * range_m + log_uniform(rng, 1, 15),
                irregularity=rng.choice([0.4, 1]),
            )
        if kind == "stream":
            gap_s = rng.uniform(0.9, 3.5)
            return Flow(
                range_m,
                speed_m_s,
                rng.uniform(2, 8),
                (0.0,),
                speed_spread=rng.uniform(0, 0.15),
                platoon=rng.uniform(0.8, 1),
                gaps_s=(gap_s, gap_s * rng.uniform(1, 1.6)),
                span_s=span_s,
                variety=rng.uniform(0, 1),
                long_share=max(rng.uniform(-0.1, 0.15), 0),
                irregularity=rng.choice([0, 0.4, 1]),
                is_familiar=rng.random() < 0.8,
            )
        lanes_m = [(-1.8, 1.8), (0.0,), (-1.8, 1.5, 5.0, 8.5)][rng.choice(3, p=(0.5, 0.1, 0.4)) * (kind == "dense")]
        headway_s = log_uniform(rng, *_HEADWAYS_S.get(kind, (20, 250)))
        return Flow(
            range_m,
            speed_m_s,
            headway_s * max(1, 8 / speed_m_s),
            () if kind == "empty" else lanes_m,
            speed_spread=rng.triangular(0.08, 0.18, 0.45),
            platoon=rng.choice([0, 0.3, 0.6], p=(0.6, 0.28, 0.12)),
            span_s=span_s if kind == "dense" else Flow.span_s,
            long_share=rng.uniform(0, 0.18),
            stop_share=rng.uniform(0.03, 0.3) * (speed_m_s < 14 and rng.random() < 0.25),
            fronts_m=(2 * range_m + log_uniform(rng, 1, 25)) * (rng.random() < (0.7 if kind == "dense" else 0.45)),
            irregularity=rng.choice([0, 0.4, 1, 1.5], p=(0.15, 0.25, 0.35, 0.25)),
            is_familiar=rng.random() < 0.97,
        )

    def _other_road(self, near: Flow) -> Flow:
        """Far enough that its passes are at least twice as long as those of the `near` road."""
        rng = self._rng
        speed_m_s = rng.uniform(10, 25)
        width_s = max(near.range_m / near.speed_m_s * rng.uniform(1.8, 4), rng.uniform(1.1, 2.5))
        return Flow(width_s * speed_m_s, speed_m_s, log_uniform(rng, 5, 50), irregularity=rng.choice([0.3, 1]))

    def _other_sounds(self, slices: int, likelihood: float) -> np.ndarray:
        rng, sounds = self._rng, self._disturbances
        power = np.zeros((slices, self._noise.bands), np.float32)
        for chance, make in (
            (0.1, lambda: sum(sounds.aircraft(slices, self._spectrum(1)) for _ in range(1 + slices // 600))),
            (0.04, lambda: sounds.machine(slices, self._spectrum(1))),
            (0.07, lambda: sounds.crowd(slices)),
            (0.035, lambda: sounds.surf(slices)),
            (0.025, lambda: sounds.thunder(slices)),
            (0.015, lambda: sounds.siren(slices) * sounds.aircraft(slices, self._spectrum(1)).sum(axis=1)[:, None]),
        ):
            if rng.random() < chance * likelihood:
                power += make() * (sounds.spell(slices) if rng.random() < 0.2 else 1)
        return power

    def _spectrum(self, vehicles: int) -> np.ndarray:
        """The mean of so many vehicles' spectra."""
        return self._traffic.spectra(self._rng.integers(self._templates, size=vehicles)).mean(axis=0)

    def _roar(self, slices: int) -> np.ndarray:
        return to_power(self._rng.uniform(0.3, 2) * self._noise.smooth_noise(slices, 20))

    def _is_rival(self, part: np.ndarray, power: np.ndarray) -> bool:
        """Whether `part` is often much of the `power`, and nearly as loud as a vehicle."""
        part_db, all_db = (to_decibels(each[:, TRAFFIC] + 1e-9).mean(axis=1) for each in (part, power))
        return bool(np.mean((part_db > all_db - 3) & (part_db > self._usual_db + _RIVAL_DB)) > _RIVAL_SHARE)

    def _recorder_db(self, power: np.ndarray) -> np.ndarray:
        """Microphones differ. A phone may also cut the bass, and turn its gain down for loud sound."""
        rng, noise = self._rng, self._noise
        gain_db = noise.random_eq_db(1, rng.uniform(0, 2.5), 1.5) + rng.random() * noise.ar_noise(1, noise.bands, 0)
        if rng.random() < 0.15:
            gain_db = gain_db - to_decibels(1 + (log_uniform(rng, 60, 220) / 2**noise.octaves) ** 4)
        if rng.random() < 0.08:
            total_db = to_decibels(lfilter([0.3], [1, -0.7], power.sum(axis=1)) + 1e-9)[:, None]
            gain_db = gain_db - rng.uniform(0.1, 0.5) * np.maximum(total_db - rng.uniform(-12, -3), 0)
        return gain_db

    def _fade_in_db(self, slices: int) -> np.ndarray | float:
        """Some recordings start from silence, as a microphone that is still settling does."""
        rng = self._rng
        if rng.random() > 0.15:
            return 0.0
        return -rng.uniform(10, 70) * np.maximum(1 - np.arange(slices)[:, None] / log_uniform(rng, 1, 20), 0) ** 2
