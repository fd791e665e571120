from array import array

from motewise_core.decoder import COST_CAP_Q8, Decoder

# A chain: each state stays for 10 or moves to a neighbour for 500.
CHAIN = array("h", (2, 0, 10, 1, 500, 3, 0, 500, 1, 10, 2, 500, 2, 1, 500, 2, 10))


def step(decoder, *costs_q8):
    decoder.costs_q8[:] = array("i", costs_q8)
    return decoder.step()


def test_a_path_cannot_skip_a_state():
    decoder = Decoder(CHAIN, 3)
    decoder.restart(0)
    assert [step(decoder, 5000, 4000, 0) for _ in range(2)] == [1, 2]
    assert decoder.back[2] == 1


def test_weak_evidence_has_to_add_up():
    decoder = Decoder(CHAIN, 3)
    decoder.restart(0)
    assert [step(decoder, 200, 0, 900) for _ in range(4)] == [0, 0, 1, 1]
    decoder.restart()
    assert step(decoder, 200, 0, 900) == 1


def test_scores_cannot_overflow():
    decoder = Decoder(CHAIN, 3)
    for _ in range(5000):  # a plain sum would pass 2^32
        assert step(decoder, COST_CAP_Q8 - 1, COST_CAP_Q8, COST_CAP_Q8) == 0
    assert list(decoder.scores_q8[:3]) == [0, 491, 982]


def test_following_the_head_puts_its_state_in_the_lead():
    decoder = Decoder(CHAIN, 3)
    step(decoder, 0, 300, COST_CAP_Q8)
    decoder.follow(1, 128)
    assert list(decoder.scores_q8[:3]) == [128, 0, COST_CAP_Q8]
