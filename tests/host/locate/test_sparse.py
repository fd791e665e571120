import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from motewise.errors import MotewiseError
from motewise.locate.sparse import Prior, solve_sparse, variance_moments
from tools.papers import locate_solvers

KINDS = pytest.mark.parametrize("kind", [float, complex])


def problem(sensors, cells, sources, kind=float, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)

    def draw(*shape):
        return rng.normal(size=shape) + (1j * rng.normal(size=shape) if kind is complex else 0)

    truth = np.zeros(cells, kind)
    values = draw(sources)
    truth[rng.choice(cells, sources, replace=False)] = values / abs(values) * rng.uniform(1, 2, sources)
    dictionary = draw(sensors, cells)
    return dictionary, dictionary @ truth + noise * draw(sensors), truth


@KINDS
@pytest.mark.parametrize("prior", [Prior(), Prior(epsilon=0.3, c=1, d=0.01)])
@pytest.mark.parametrize("iterations", [1, 30])
def test_exact_equals_plain(kind, prior, iterations):
    dictionary, y, _ = problem(24, 80, 3, kind, noise=0.2)
    exact, plain = (
        solve_sparse(dictionary, y, form, iterations=iterations, tolerance=0, prior=prior)
        for form in ("exact", "plain")
    )
    np.testing.assert_allclose(exact.mean, plain.mean, atol=1e-10)
    np.testing.assert_allclose(exact.variance, plain.variance, rtol=1e-8)
    assert exact.noise_variance == pytest.approx(plain.noise_variance, rel=1e-9)


def test_one_block_is_the_plain_form():
    dictionary, y, _ = problem(24, 60, 3, noise=0.2)
    block, plain = (solve_sparse(dictionary, y, form, block=60) for form in ("block", "plain"))
    np.testing.assert_allclose(block.mean, plain.mean, atol=1e-9)


@KINDS
@pytest.mark.parametrize("form", ["screened", "exact", "plain", "block"])
def test_noiseless_vectors_are_recovered(kind, form):
    dictionary, y, truth = problem(48, 128, 5, kind)
    solution = solve_sparse(dictionary, y, form, tolerance=1e-7)
    np.testing.assert_allclose(solution.mean, truth, atol=1e-4)
    assert set(solution.support()) == set(np.flatnonzero(truth))


@pytest.mark.parametrize("epsilon, rho", [(0, 0.5), (0, 1.0), (1.2, 0.5)])
def test_moments_match_scipys_distribution(epsilon, rho):
    power, rate = 0.7, 1.9
    oracle = stats.geninvgauss(epsilon - rho, 2 * np.sqrt(rho * power * rate), scale=np.sqrt(rho * power / rate))
    spread, precision = variance_moments(np.array([power]), np.array([rate]), rho, epsilon)
    assert (spread[0], precision[0]) == pytest.approx((oracle.mean(), oracle.expect(lambda value: 1 / value)))


@given(st.integers(0, 1000), st.integers(1, 5), st.integers(-12, 12))
def test_the_number_of_sources_is_found_at_any_scale(seed, sources, decade):
    dictionary, y, truth = problem(64, 256, sources, noise=0.1, seed=seed)
    solution = solve_sparse(dictionary, y * 10.0**decade)
    assert set(solution.support(sources)) == set(np.flatnonzero(truth))
    assert sources <= len(solution.support()) <= sources + 1
    np.testing.assert_allclose(solution.mean / 10.0**decade, truth, atol=0.1)


@pytest.mark.parametrize("size", [locate_solvers.Size(cells=1024), locate_solvers.Size(sources=10)])
def test_the_default_is_no_worse_than_plain(size):
    default, exact = (locate_solvers.measure(locate_solvers.ours(form), size, 10)[0] for form in ("screened", "exact"))
    assert default <= 1.05 * exact < 0.06


def test_faint_data_falls_back_to_all_cells():
    dictionary, y, truth = problem(64, 256, 2, noise=1.6)
    assert set(solve_sparse(dictionary, y).support(2)) == set(np.flatnonzero(truth))


@pytest.mark.parametrize("name", locate_solvers.SOLVERS)
def test_each_peer_solves_an_easy_problem(name):
    assert locate_solvers.measure(locate_solvers.SOLVERS[name], locate_solvers.Size(sources=3), 3)[0] < 0.15


@pytest.mark.parametrize("form", ["screened", "exact"])
def test_a_256_by_256_grid_needs_a_few_dictionaries_of_memory(form):
    dictionary, y, truth = problem(48, 256 * 256, 2)
    solve_sparse(*problem(8, 16, 1)[:2])  # the compiler's memory does not count
    tracemalloc.start()
    solution = solve_sparse(dictionary, y, form)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * dictionary.nbytes
    np.testing.assert_allclose(solution.mean, truth, atol=0.05)


def test_bad_problems_are_refused():
    dictionary, y, _ = problem(8, 5000, 1)
    with pytest.raises(MotewiseError, match="use the exact form"):
        solve_sparse(dictionary, y, "plain")
    with pytest.raises(MotewiseError, match="does not fit"):
        solve_sparse(dictionary, y[1:])
    with pytest.raises(MotewiseError, match="NaN"):
        solve_sparse(dictionary, y * np.nan)
    assert not len(solve_sparse(dictionary, 0 * y).support())
