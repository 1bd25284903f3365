"""Run a plan's folds. Only distances are shared: all that is fitted sees one training side."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

from gpufer.classify.approximate import EXACT_ROWS, approximate_machine
from gpufer.classify.distances import part_distances
from gpufer.classify.groups import sample
from gpufer.classify.machine import Machine
from gpufer.classify.model import fit_model
from gpufer.classify.recipes import Recipe
from gpufer.classify.search import SEARCH_ROWS, Tuning, combine, tune
from gpufer.classify.targets import Targets
from gpufer.classify.vectors import Vectors, chunks

SHARED_BYTES = 2 << 30  # for the shared distances, and as much again for the folds in flight
BYTES_A_PAIR = 48  # the most that one fold holds for a pair of rows, in its search


@dataclass
class Outcome:
    rows: np.ndarray
    predicted: np.ndarray
    tuning: Tuning
    approximate: bool


def run_folds(
    vectors: Vectors, targets: Targets, folds: np.ndarray, recipe: Recipe, device: str
) -> Iterator[Outcome]:
    """Yield the outcome of each fold from 0, in order."""
    used, count = targets.used, int(folds.max()) + 1
    approximate = len(used) > EXACT_ROWS
    pool = used  # the rows that some fold measures distances to
    if approximate:
        sides = (targets.without(folds == fold).codes for fold in range(count))
        pool = reduce(np.union1d, (sample(codes, SEARCH_ROWS) for codes in sides))
    pairs = len(used) * len(pool)
    if count == 1 or 4 * len(recipe.parts) * pairs > SHARED_BYTES:
        yield from (_alone(vectors, targets, folds == f, recipe, device) for f in range(count))
        return
    stack = _shared_distances(vectors, used, pool, recipe, device)

    def run(fold: int) -> Outcome:
        held = folds == fold
        searched = sample(targets.without(held).codes, SEARCH_ROWS)
        rows, columns = used.searchsorted(searched), pool.searchsorted(searched)
        tuning = tune(stack.take(rows, 1).take(columns, 2), targets[searched], recipe.weights)
        distances, training = combine(stack, tuning.factors), targets.without(held)[used]
        if approximate:
            distances = distances.take(columns, 1)
            machine = approximate_machine(distances, rows, training, tuning)
        else:
            codes = training.codes
            machine = Machine.fit(distances, codes, targets.classes, tuning.cost, tuning.gamma)
        predicted = machine.scores(distances[held[used]]).argmax(1)
        return Outcome(np.flatnonzero(held), predicted, tuning, approximate)

    threads = min(cpu_count(), max(2, SHARED_BYTES // (BYTES_A_PAIR * pairs)))
    with threadpool_limits(1):
        parallel = Parallel(threads, backend="threading", return_as="generator")
        yield from parallel(delayed(run)(fold) for fold in range(count))


def _shared_distances(
    vectors: Vectors, used: np.ndarray, pool: np.ndarray, recipe: Recipe, device: str
) -> np.ndarray:
    """(parts, used, pool): each part's squared distances, computed once for all the folds."""
    anchors, parts = vectors[pool], recipe.parts.values()
    if pool is used:
        return part_distances(anchors, anchors, parts, device)
    stack = np.empty((len(parts), len(used), len(pool)), np.float32)
    for chunk in chunks(np.arange(len(used))):
        stack[:, chunk] = part_distances(vectors[used[chunk]], anchors, parts, device)
    return stack


def _alone(
    vectors: Vectors, targets: Targets, held: np.ndarray, recipe: Recipe, device: str
) -> Outcome:
    """A fold that shares nothing: the only one, or one of too many rows to keep distances for."""
    model, rows = fit_model(vectors, targets.without(held), recipe, device), np.flatnonzero(held)
    predicted = model.scores(vectors, rows, device).argmax(1)
    return Outcome(rows, predicted, model.tuning, model.approximate)
