import numpy as np
import pytest

from tools.papers import fusion_convergence as convergence
from tools.papers import fusion_lifetime as lifetime


def test_a_chain_costs_what_arithmetic_says():
    linked = lifetime.links(np.array([[0, 0], [15, 0], [30, 0], [45, 0], [99, 0]]))
    rings = lifetime.route(linked, np.ones(5), np.random.default_rng(0))
    nanojoules = [lifetime.power_w(rings, 5, fuse) / lifetime.BITS_PER_S * 1e9 for fuse in (False, True)]
    assert nanojoules[0] == pytest.approx([0, 3 * 20 + 2 * 12, 2 * 20 + 12, 20, 0])
    assert nanojoules[1] == pytest.approx([0, 20 + 12 + 2 * 5, 20 + 12 + 2 * 5, 20, 0])
    assert len(lifetime.route(linked, np.array([1, 1, 0, 1, 1.0]), np.random.default_rng(0))) == 1


def test_nodes_only_ever_die():
    counts = lifetime.living(90, "corner", False, 0)
    assert counts[0] == 90 and counts[-1] == 0 and (np.diff(counts) <= 0).all()


def test_every_method_with_bp_gets_the_same_budget(monkeypatch):
    monkeypatch.setattr(convergence, "PAPER", convergence.SMALL)
    monkeypatch.setattr(convergence, "BUDGET", 3000)
    traces = convergence.run(*convergence.simulated_field(np.random.default_rng(0), nodes=10), seed=0)
    for method, trace in traces.items():
        assert trace[-1][2] < trace[0][2]
        assert "BP" not in method or 2997 < trace[-1][1] <= 3000
