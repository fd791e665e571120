"""Classification metrics against scikit-learn's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support

from motewise._common.metrics import Confusion, macro_f1
from motewise.activity import score

NAMES = np.array(list("abcde"))
cases = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=1, max_size=30).map(np.transpose)


@given(cases)
def test_confusion(labels):
    truth, predicted = labels
    confusion = Confusion.of(NAMES.tolist(), truth, predicted)
    expected = precision_recall_fscore_support(truth, predicted, labels=range(5), zero_division=0)[:3]
    np.testing.assert_allclose([confusion.precision, confusion.recall, np.nan_to_num(confusion.f1)], expected)
    assert confusion.accuracy == pytest.approx(accuracy_score(truth, predicted))
    ours = [confusion.macro_f1, macro_f1(truth, predicted), macro_f1(NAMES[truth], NAMES[predicted])]
    assert ours == pytest.approx([f1_score(truth, predicted, average="macro")] * 3)
    assert confusion.merged("x", "bcde").macro_f1 == pytest.approx(f1_score(truth > 0, predicted > 0, average="macro"))


@given(cases)
def test_activity_scores_average_over_the_labelled_classes(labels):
    truth, predicted = NAMES[labels].tolist()
    scores = score([*truth, ""], [*map(str.upper, predicted), "a"])
    options = {"labels": sorted(set(truth)), "average": "macro", "zero_division": 0}
    expected = precision_recall_fscore_support(truth, predicted, **options)[:3]
    assert scores[:4] == pytest.approx((accuracy_score(truth, predicted), *expected))
    assert scores.cases == len(truth)


def test_no_labelled_case_scores_zero():
    assert score([""], ["a"]) == (0, 0, 0, 0, {}, 0)
