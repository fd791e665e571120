import numpy as np
import pytest

from motewise.network import Search, free_search
from motewise.network.search import generations


def sphere(x):
    return np.sum((x - 1) ** 2, axis=1)


def rosenbrock(x):
    return 100 * (x[:, 1] - x[:, 0] ** 2) ** 2 + (1 - x[:, 0]) ** 2


def rastrigin(x):
    return np.sum(10 + x**2 - 10 * np.cos(2 * np.pi * x), axis=1)


def ackley(x):
    return (
        20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2, axis=1))) - np.exp(np.mean(np.cos(2 * np.pi * x), axis=1))
    )


def schwefel(x):
    return -np.sum(x * np.sin(np.sqrt(np.abs(x))), axis=1)


@pytest.mark.parametrize(
    ("function", "low", "high", "position", "least"),
    [
        (sphere, -5, 5, [1] * 8, 0),
        (rosenbrock, -2, 2, [1, 1], 0),
        (rastrigin, -4, 6, [0] * 3, 0),
        (ackley, -20, 32, [0, 0], 0),
        (schwefel, -500, 500, [420.9687] * 2, -837.9658),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_finds_known_optima_with_the_papers_settings(function, low, high, position, least, seed):
    box = np.full(len(position), float(low)), np.full(len(position), float(high))
    found = free_search(function, *box, Search(goal=least + 1e-3), seed)
    assert found.error <= least + 1e-3 and found.generations < 500
    np.testing.assert_allclose(found.position, position, atol=0.02 * (high - low))


def test_stays_in_the_box_counts_its_work_and_never_gets_worse():
    seen = []

    def holed(x):
        seen.append(x.copy())
        return np.where(x[:, 0] < 2.7, np.nan, sphere(x))

    finds = list(generations(holed, np.full(2, 2.0), np.full(2, 3.0), Search(9, 5, 30), 0))
    positions, errors = np.concatenate(seen), [found.error for found in finds]
    assert {len(batch) for batch in seen} == {9} and len(positions) == finds[-1].evaluations
    assert positions.min() >= 2 and positions.max() <= 3
    assert errors == sorted(errors, reverse=True) and errors[-1] == pytest.approx(1.7**2 + 1, abs=0.02)
