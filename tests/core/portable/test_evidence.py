from motewise_core.evidence import ONE, combine, dempster
from motewise_core.model import Model
from motewise_core.zone.evidence_fuser import EvidenceFuser
from motewise_core.zone.fusion import Report

A, B, C = 1, 2, 4


def test_strong_conflict_no_longer_makes_b_certain():
    first, second = {A: 990, B: 10}, {B: 10, C: 990}
    assert dempster(first, second) == {B: ONE}
    assert combine([first, second]) == {A: 495, B: 10, C: 495}
    assert abs(combine([{A: 0.99, B: 0.01}, {B: 0.01, C: 0.99}])[B] - 0.01) < 1e-6


def test_agreement_strengthens_and_a_lone_dissenter_is_outweighed():
    agreed = {A: 700, A | B | C: 300}
    assert combine([agreed, agreed]) == dempster(agreed, agreed) == {A: 910, A | B | C: 90}
    joined = combine([{C: ONE}, agreed, agreed, agreed])
    assert joined[A] > 800 and joined[C] < 150


def say(report, state, cost_q4):
    report.fresh, report.state = True, state
    for other in range(len(report.costs_q4)):
        report.costs_q4[other] = 0 if other == state else cost_q4


def test_a_stuck_and_certain_node_is_outweighed_and_named():
    model = Model("road", {"zone": {"states": [[0, 0], [1, 0], [0, 1]], "lag_epochs": 0}})
    for stuck in (0, 2):
        fuser = EvidenceFuser(model, {"nodes": [[1], [2], [3], [4]]})
        reports = [Report(3) for _ in range(4)]
        for epoch in range(600):
            truth = epoch // 10 % 2
            for index, report in enumerate(reports):
                say(report, *((stuck, 255) if index == 2 else (truth, 100)))
            if epoch > 400:
                reports[0].fresh = reports[1].fresh = epoch % 2 == 0  # even one against one
            state = fuser.fuse(reports)
            assert epoch < 400 or (state, fuser.outlier(reports, state)) == (truth, 2)
