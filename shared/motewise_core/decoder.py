"""The one Viterbi: online, in fixed point, over a sparse list of arcs.

Costs are negative log probabilities in 1/256 nat (`_q8`). Each step subtracts the best score and
caps the rest, so scores stay in 0..COST_CAP_Q8 for ever and no sum passes 2^22.
"""

from array import array

from motewise_core.viper import const, micropython, ptr16, ptr32, uint

COST_CAP_Q8 = const(1 << 20)


@micropython.viper
def viterbi_step(scores_q8: ptr32, arcs: ptr16, costs_q8: ptr32, back: ptr16, states: int) -> int:
    """Advance one step and return the best state.

    `arcs` holds, for each state in turn, how many arcs enter it and then each one's (source, cost_q8).
    `costs_q8` are this step's emission costs, in 0..COST_CAP_Q8. `back` gets each state's predecessor.
    `scores_q8` has 2 * states + 1 words: the scores, scratch, and the amount this step subtracted.
    """
    scores_q8 = ptr32(scores_q8)
    arcs = ptr16(arcs)
    best = 0
    lowest = COST_CAP_Q8 << 3
    state = 0
    while state < states:
        left = int(arcs[0])
        arcs = ptr16(uint(arcs) + 2)
        score = COST_CAP_Q8 << 1
        source = state
        while left:
            through = scores_q8[arcs[0]] + arcs[1]
            if through < score:
                score = through
                source = arcs[0]
            arcs = ptr16(uint(arcs) + 4)
            left -= 1
        back[state] = source
        score += costs_q8[state]
        scores_q8[states + state] = score
        if score < lowest:
            lowest = score
            best = state
        state += 1
    state = 0
    while state < states:
        score = scores_q8[states + state] - lowest
        if score > COST_CAP_Q8:
            score = COST_CAP_Q8
        scores_q8[state] = score
        state += 1
    scores_q8[states << 1] = lowest
    return best


class Decoder:
    """Follows the best path through one HMM. Fill `costs_q8`, then call `step`."""

    def __init__(self, arcs: array, states: int) -> None:
        self.states = states
        self.costs_q8 = array("i", bytes(4 * states))
        self.scores_q8 = array("i", bytes(4 * (2 * states + 1)))
        self.back = array("h", bytes(2 * states))
        self._arcs = arcs

    def step(self) -> int:
        """Return the state at the end of the best path so far."""
        return viterbi_step(self.scores_q8, self._arcs, self.costs_q8, self.back, self.states)

    def restart(self, state: int = -1) -> None:
        """Discard the path: start from `state`, or from anywhere."""
        for other in range(self.states):
            self.scores_q8[other] = COST_CAP_Q8 if state >= 0 and other != state else 0

    def follow(self, state: int, margin_q8: int) -> None:
        """Make `state` lead every other path by at least `margin_q8`, keeping their order."""
        scores_q8 = self.scores_q8
        for other in range(self.states):
            scores_q8[other] = min(scores_q8[other] + margin_q8, COST_CAP_Q8)
        scores_q8[state] = 0
