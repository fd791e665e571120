"""A fast path for the host's Viterbi: up to eight states take the lanes of one vector.

numba does not vectorise loops this short, so the step is written in LLVM's instructions. A word is a score times LANES
plus a state, so that one minimum finds both, and a tie goes to the lower state as in the core.
"""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from motewise.jit import compiled
from motewise_core.decoder import COST_CAP_Q8
from motewise_core.viper import ptr16, ptr32, uint

LANES = 8
_WORDS, _HALVES = ir.VectorType(ir.IntType(32), LANES), ir.VectorType(ir.IntType(16), LANES)
_NO_ARC = 2 * COST_CAP_Q8 * LANES
_NO_STATE = 8 * COST_CAP_Q8 * LANES


@intrinsic
def _step(typing: Any, scores: Any, table: Any, costs_q8: Any, back: Any) -> Any:
    """`table` has a row of arcs from each state, and then a row that is -1 for each lane in use."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def load(pointer: Any, row: int = 0) -> Any:
            rows = builder.bitcast(pointer, _WORDS.as_pointer())
            return builder.load(builder.gep(rows, [ir.IntType(32)(row)]), align=4)

        def store(vector: Any, pointer: Any) -> None:
            builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=2)

        def least(one: Any, other: Any) -> Any:
            return builder.select(builder.icmp_signed("<", one, other), one, other)

        def lanes(vector: Any, order: Any) -> Any:
            return builder.shuffle_vector(vector, vector, _WORDS(list(order)))

        def each(value: int) -> Any:
            return _WORDS([value] * LANES)

        scores, table, costs_q8, back = arguments
        through = [builder.add(lanes(load(scores), [lane] * LANES), load(table, lane)) for lane in range(LANES)]
        words = least(reduce(least, through[::2]), reduce(least, through[1::2]))
        store(builder.trunc(builder.and_(words, each(LANES - 1)), _HALVES), back)
        words = builder.add(builder.and_(words, each(-LANES)), builder.mul(load(costs_q8), each(LANES)))
        words = builder.select(builder.icmp_signed("<", load(table, LANES), each(0)), words, each(_NO_STATE))
        lowest = builder.add(words, _WORDS(list(range(LANES))))
        for apart in 4, 2, 1:
            lowest = least(lowest, lanes(lowest, (lane ^ apart for lane in range(LANES))))
        store(least(builder.sub(words, builder.and_(lowest, each(-LANES))), each(COST_CAP_Q8 * LANES)), scores)
        return builder.extract_element(builder.and_(lowest, each(LANES - 1)), ir.IntType(32)(0))

    return types.int32(scores, table, costs_q8, back), generate


@compiled
def step_in_lanes(costs_q8: np.ndarray, arcs: np.ndarray, back: np.ndarray, live: np.ndarray) -> None:
    """Fill `back[steps, LANES]` and `live` as `viterbi_step` would."""
    steps, states = costs_q8.shape
    table, at = np.zeros((LANES + 1, LANES), np.int32), 0
    for state in range(LANES):
        table[:LANES, state] = _NO_ARC + state
        if state < states:
            table[LANES, state] = -1
            for _ in range(arcs[at]):
                table[arcs[at + 1], state] = arcs[at + 2] * LANES + arcs[at + 1]
                at += 2
            at += 1
    scores, padded_q8 = np.zeros(LANES, np.int32), np.zeros(LANES, np.int32)
    for step in range(steps):
        row_q8 = ptr32(uint(costs_q8) + 4 * states * step)
        if step >= steps - LANES:  # a whole vector would reach past the end
            for state in range(states):
                padded_q8[state] = row_q8[state]
            row_q8 = ptr32(padded_q8)
        live[step] = _step(ptr32(scores), ptr32(table), row_q8, ptr16(uint(back) + 2 * LANES * step))  # type: ignore[call-arg]
