import numpy as np
import pytest

from motewise.events.bank import bank_costs, store_bank, train_bank
from motewise.events.baum_welch import baum_welch, flat_start
from motewise_core.model import Model
from tools.papers.water_benchmark import peer_hmm


def sequences(seed, lengths):
    rng = np.random.default_rng(seed)
    parts = [np.clip(np.linspace(0, 7, length) + rng.normal(0, 1, length), 0, 7) for length in lengths]
    return np.concatenate(parts).astype(np.int16), np.append(0, np.cumsum(lengths))


@pytest.mark.parametrize(("states", "prior"), [(1, 0), (3, 0), (5, 0), (4, 0.5)])
def test_baum_welch_follows_hmmlearn_from_the_same_start(states, prior):
    symbols, bounds = sequences(states, [1, 2, 5, 17, 40, 40, 90, 700])
    start = flat_start(symbols, bounds, states, 9)
    hmm, history = baum_welch(start, symbols, bounds, rounds=8, prior=prior)
    peer = peer_hmm(start, n_iter=8, transmat_prior=1 + prior, emissionprob_prior=1 + prior)
    peer.fit(symbols[:, None], np.diff(bounds))
    assert history == pytest.approx(list(peer.monitor_.history), rel=1e-9)
    assert np.allclose(hmm.transitions, peer.transmat_) and np.allclose(hmm.emissions, peer.emissionprob_)
    assert not np.tril(hmm.transitions, -1).any()


def test_the_bank_scores_as_hmmlearn_decodes():
    rising, bounds = sequences(0, [20] * 30)
    symbols, labels = np.append(rising, 7 - rising), np.repeat([0, 1], 30)
    bank = train_bank(symbols, np.append(bounds, bounds[1:] + bounds[-1]), labels, 4, 8)
    model = Model("bank", {})
    store_bank(bank, model, "")
    symbols, bounds = sequences(1, [1, 3, 20, 300])
    for costs_q8, part in zip(bank_costs(model, "", symbols, bounds), np.split(symbols, bounds[1:-1]), strict=True):
        exact = [-peer_hmm(hmm).decode(part[:, None])[0] for hmm in bank]
        assert costs_q8 / 256 == pytest.approx(exact, abs=len(part) / 256)
    with pytest.raises(ValueError, match="symbols must be"):
        bank_costs(model, "", symbols + 1, bounds)
