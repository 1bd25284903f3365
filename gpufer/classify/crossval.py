"""Run a plan's folds. Only distances are shared: all that is fitted sees one training side."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

from gpufer.classify.blocks import Recipe
from gpufer.classify.distances import part_distances
from gpufer.classify.groups import sample
from gpufer.classify.machine import Machine
from gpufer.classify.model import EXACT_ROWS, fit_model
from gpufer.classify.search import SEARCH_ROWS, Tuning, combine, tune
from gpufer.classify.targets import Targets
from gpufer.classify.vectors import Vectors

THREAD_BYTES = 2 << 30  # for the folds in flight, together
BYTES_A_PAIR = 48  # the most that one fold holds for a pair of rows, in its search


@dataclass
class Outcome:
    rows: np.ndarray
    predicted: np.ndarray
    tuning: Tuning
    approximate: bool = False


def run_folds(
    vectors: Vectors, targets: Targets, folds: np.ndarray, recipe: Recipe, device: str
) -> Iterator[Outcome]:
    """Yield the outcome of each fold from 0, in order."""
    used, count = targets.used, int(folds.max()) + 1
    if count == 1 or len(used) > EXACT_ROWS:
        for fold in range(count):
            model = fit_model(vectors, targets.without(folds == fold), recipe, device)
            rows = np.flatnonzero(folds == fold)
            predicted = model.scores(vectors, rows, device).argmax(1)
            yield Outcome(rows, predicted, model.tuning, model.approximate)
        return

    stack = part_distances(vectors[used], recipe.parts.values(), device)

    def run(fold: int) -> Outcome:
        held = folds[used] == fold
        training = targets[used].without(held)
        searched = sample(training.codes, SEARCH_ROWS)
        among_searched = stack.take(searched, axis=1).take(searched, axis=2)
        tuning = tune(among_searched, training[searched], recipe.weighted)
        distances = combine(stack, tuning.factors)
        machine = Machine.fit(distances, training.codes, targets.classes, tuning.cost, tuning.gamma)
        return Outcome(used[held], machine.scores(distances[held]).argmax(1), tuning)

    threads = min(cpu_count(), max(2, THREAD_BYTES // (BYTES_A_PAIR * len(used) ** 2)))
    with threadpool_limits(1):
        parallel = Parallel(threads, backend="threading", return_as="generator")
        yield from parallel(delayed(run)(fold) for fold in range(count))
