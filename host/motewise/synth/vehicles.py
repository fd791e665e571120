"""The sound of one vehicle as it would be heard from alongside: engine, exhaust and tyres."""

from dataclasses import dataclass

import numpy as np

from motewise._common.names import fold
from motewise.synth.sound import (
    RATE_HZ,
    Rng,
    bandpass_shape,
    frequencies,
    gain,
    log_uniform,
    normalise_rms,
    passband,
    ripple,
    white,
)

LOOP = 1 << 15  # samples


@dataclass(frozen=True)
class VehicleType:
    """A type of vehicle. `weight` runs from 0 for a car to 1 for a bus or lorry."""

    weight: float
    rpm: tuple[float, float]
    cylinders: tuple[int, ...]
    engine_db: float  # engine over tyres at 50 km/h
    length_m: float
    extra_db: float = 0.0


def _road_vehicle(weight: float) -> VehicleType:
    rpm = (1500 - 600 * weight, 3000 - 1200 * weight)
    return VehicleType(weight, rpm, (3, 4, 4, 4, 6) if weight < 0.6 else (4, 6, 6, 6), 6 * weight, 4 + 8 * weight)


_TYPES_BY_NAME = [
    (("motorcycle", "motorbike", "moped", "scooter", "twowheel"), VehicleType(0.2, (3500, 7500), (1, 2, 4), 10, 2, 1)),
    (("bicycle", "bike", "cyclist"), VehicleType(0.0, (300, 600), (1,), -12, 2, -9)),
    (("heavy", "bus", "truck", "lorry", "hgv", "coach", "tractor", "tram"), _road_vehicle(1)),
    (("van", "medium", "lgv", "suv", "pickup"), _road_vehicle(0.4)),
    (("light", "car", "auto"), _road_vehicle(0)),
]


def vehicle_types(classes: list[str]) -> list[VehicleType]:
    """By name where it is a usual English one. Otherwise the classes run from lightest to heaviest."""
    by_order = [_road_vehicle(at / max(1, len(classes) - 1)) for at in range(len(classes))]
    return [
        next(
            (vehicle_type for words, vehicle_type in _TYPES_BY_NAME if any(word in fold(name) for word in words)),
            fallback,
        )
        for name, fallback in zip(classes, by_order, strict=True)
    ]


def vehicle_spectrum(rng: Rng, vehicle_type: VehicleType, speed_kmh: float) -> np.ndarray:
    """The spectrum of a loop of `LOOP` samples with an RMS of 1."""
    hz = frequencies(LOOP)
    # Rolling noise grows by about 30 dB for ten times the speed, and the engine's by far less.
    engine_db = vehicle_type.engine_db - 18 * np.log10(speed_kmh / 50) + rng.normal(0, 3.5)
    if vehicle_type.weight < 0.6 and vehicle_type.engine_db < 5 and rng.random() < 0.12:
        engine_db -= 12  # electric
    spectrum = _tyres(rng, hz, vehicle_type, speed_kmh) + np.float32(gain(engine_db)) * _engine(rng, hz, vehicle_type)
    tilt = (hz / 700) ** np.float32(rng.normal(-0.06, 0.12)) / np.hypot(1, hz / log_uniform(rng, 1800, 9000))
    return normalise_rms(spectrum * (ripple(rng, hz, 2.2) * tilt * passband(LOOP)))


def _tyres(rng: Rng, hz: np.ndarray, vehicle_type: VehicleType, speed_kmh: float) -> np.ndarray:
    """Tread impact and air pumping peak near 1 kHz, carcass vibration lies below, and spray above."""
    peak_hz = (1000 - 220 * vehicle_type.weight) * (speed_kmh / 50) ** 0.15 * log_uniform(rng, 0.8, 1.25)
    shape = normalise_rms(bandpass_shape(hz, peak_hz, rng.uniform(3, 9), rng.uniform(7, 13))) ** 2
    shape += normalise_rms(bandpass_shape(hz, log_uniform(rng, 130, 320), 6, rng.uniform(6, 10))) ** 2 * gain(
        rng.normal(-6, 8)
    )
    if rng.random() < 0.25:
        shape += normalise_rms(bandpass_shape(hz, log_uniform(rng, 2000, 5000), 5, 6)) ** 2 * gain(
            2 * rng.uniform(-16, -4)
        )
    return normalise_rms(white(rng, LOOP) * np.sqrt(shape).astype(np.float32))


def _engine(rng: Rng, hz: np.ndarray, vehicle_type: VehicleType) -> np.ndarray:
    """Lines at every half order of a four-stroke, strongest at the firing orders, over combustion noise."""
    cycle_hz = rng.uniform(*vehicle_type.rpm) / 120
    cylinders = int(rng.choice(vehicle_type.cylinders))
    orders = np.arange(1, int(2500 / cycle_hz))
    strengths_db = np.where(orders % cylinders == 0, 0, rng.uniform(-22, -10)) + rng.normal(0, 4, len(orders))
    exhaust = bandpass_shape(orders * cycle_hz, cycle_hz * max(cylinders, 2) * rng.uniform(1, 2), 9, rng.uniform(5, 10))
    lines = np.zeros(len(hz), np.complex64)
    bins = np.rint(orders * cycle_hz * LOOP / RATE_HZ).astype(int)
    lines[bins] = gain(strengths_db) * exhaust * np.exp(2j * np.pi * rng.random(len(orders)))
    roar = bandpass_shape(hz, log_uniform(rng, 55, 220) * (1 - 0.25 * vehicle_type.weight), 5, rng.uniform(4, 8))
    spectrum = normalise_rms(lines) * np.float32(gain(rng.normal(-3, 4))) + normalise_rms(white(rng, LOOP) * roar)
    if rng.random() < 0.2 + 0.3 * vehicle_type.weight:  # gears, a fan or a turbocharger
        whine = bandpass_shape(hz, log_uniform(rng, 400, 4000), 150, 150)
        spectrum += normalise_rms(white(rng, LOOP) * whine) * np.float32(gain(rng.uniform(-24, -12)))
    return normalise_rms(spectrum)
