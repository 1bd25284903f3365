"""Which rows must stay together, and seeded ways to divide them."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gpufer.classify.machine import LEFT_OUT

FOLDS = 10
SEED = 0


def number(names: np.ndarray) -> np.ndarray:
    """Number the distinct values from 0."""
    return np.unique(names, return_inverse=True)[1]


def known(names: np.ndarray) -> np.ndarray:
    """Where a label or a subject is given. Unknown is the empty text."""
    return names != "" if names.dtype.kind in "OUT" else np.ones(len(names), bool)


def people(subjects: np.ndarray, recordings: np.ndarray) -> np.ndarray:
    """Number the rows so that no subject has two numbers.

    A row with no subject may show anyone who is in its recording, so it joins them all.
    """
    named, recordings = known(subjects), number(recordings)
    subjects = number(subjects) + len(recordings)  # nodes: the recordings, then the subjects
    joins = named & np.isin(recordings, recordings[~named])
    graph = coo_array(
        (np.ones(joins.sum()), (recordings[joins], subjects[joins])), shape=(2 * len(named),) * 2
    )
    components = connected_components(graph, directed=False)[1]
    return number(components[np.where(named, subjects, recordings)])


def coarsest(*groupings: np.ndarray) -> np.ndarray:
    """The first grouping that has two groups or more; failing that, the last."""
    return next((g for g in groupings if (g != g[0]).any()), groupings[-1])


def deal(codes: np.ndarray, groups: np.ndarray, folds: int = FOLDS) -> np.ndarray:
    """Give each row a fold, keeping groups whole. Fewer groups than folds give fewer folds.

    The groups are shuffled, sorted by their commonest class and their size, and dealt in turn.
    That stratifies clips, and spreads large and small subjects evenly.
    """
    groups = number(groups)
    counts = np.zeros((groups.max() + 1, codes.max() + 1), int)
    np.add.at(counts, (groups, codes), 1)
    shuffle = np.random.default_rng(SEED).permutation(len(counts))
    order = np.lexsort((shuffle, counts.sum(1), counts.argmax(1)))
    return np.argsort(order)[groups] % folds


def sample(codes: np.ndarray, limit: int) -> np.ndarray:
    """Choose at most `limit` of the rows in use, with every class in proportion.

    Each row has a fixed place in the queue, so the samples of different folds mostly coincide.
    """
    if np.count_nonzero(codes != LEFT_OUT) <= limit:
        return np.flatnonzero(codes != LEFT_OUT)
    queue = np.random.default_rng(SEED).permutation(len(codes))
    queue = queue[codes[queue] != LEFT_OUT]
    turns = np.empty(len(queue))
    for code, count in enumerate(np.bincount(codes[queue])):
        turns[codes[queue] == code] = np.arange(count) / count
    return np.sort(queue[np.argsort(turns, kind="stable")[:limit]])
