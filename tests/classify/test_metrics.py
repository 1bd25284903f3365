import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from gpufer.classify.metrics import interval, score

# Table 5 of Fan and Tjahjadi (2015)
TABLE_5 = [
    [40, 0, 1, 0, 3, 0, 1],
    [2, 55, 1, 0, 0, 0, 1],
    [0, 1, 20, 1, 3, 0, 0],
    [1, 0, 2, 65, 0, 1, 0],
    [2, 0, 3, 0, 22, 0, 1],
    [0, 0, 0, 1, 3, 79, 0],
    [3, 1, 1, 2, 1, 0, 10],
]


def test_the_papers_table_5():
    truth, predicted = np.divmod(np.repeat(np.arange(49), np.ravel(TABLE_5)), 7)
    scores = score(truth, predicted, 7, np.arange(327), np.arange(327))
    assert scores.confusion == TABLE_5
    assert (f"{scores.mean_recall:.1%}", f"{scores.accuracy:.1%}") == ("83.7%", "89.0%")
    binomial = binomtest(291, 327).proportion_ci(method="exact")
    assert scores.accuracy_interval == pytest.approx(binomial, abs=1e-3)


def test_a_class_with_no_test_rows_is_not_in_the_mean():
    scores = score(np.array([0, 0, 2]), np.array([0, 1, 2]), 3, np.arange(3), np.arange(3))
    assert (scores.recall, scores.mean_recall) == ([0.5, None, 1.0], 0.75)


@given(st.lists(st.booleans(), min_size=2, max_size=40), st.integers(2, 9))
def test_more_windows_of_the_same_clips_do_not_narrow_the_interval(hits, windows):
    hits, clips = np.array(hits), np.arange(len(hits))
    low, high = interval(hits, clips, len(clips))
    assert 0 <= low <= hits.mean() <= high <= 1
    repeated = interval(hits.repeat(windows), clips.repeat(windows), len(clips))
    assert repeated == pytest.approx((low, high))


def test_the_interval_covers_the_truth_when_subjects_differ():
    rng = np.random.default_rng(0)
    subjects = np.arange(7).repeat(24)
    trials = (rng.random(168) < rng.beta(4, 4, 7)[subjects] for _ in range(500))
    bounds = np.array([interval(hits, subjects, 168) for hits in trials])
    assert 0.94 < np.mean((bounds[:, 0] < 0.5) & (bounds[:, 1] > 0.5)) < 0.995
