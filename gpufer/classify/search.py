"""Choose the parts' scales and weights (Eq. 17 and 21), C and gamma, from training rows."""

from dataclasses import dataclass

import numpy as np

from gpufer.classify.distances import rbf
from gpufer.classify.groups import coarsest, deal
from gpufer.classify.machine import Templates, vote
from gpufer.classify.smo import solve_pairs
from gpufer.classify.targets import Targets

SEARCH_ROWS = 1_500  # a larger training set is searched on a sample
COSTS = (1.0, 4.0, 16.0, 64.0, 256.0)
GAMMAS = (1 / 16, 1 / 4, 1.0, 4.0)  # the mean squared distance between rows is 1
USUAL_COST, USUAL_GAMMA = 16.0, 1.0  # rate each part alone, and settle ties in the grid


@dataclass
class Tuning:
    weights: np.ndarray  # of each part, with unit length
    factors: np.ndarray  # multiply each part's squared distances: its scale and weight together
    cost: float
    gamma: float


def tune(stack: np.ndarray, targets: Targets, weighted: bool) -> Tuning:
    """Tune on training rows, given the squared distances within each part (parts, rows, rows)."""
    codes = targets.codes
    folds = deal(codes, coarsest(*targets.groupings))
    spreads = stack.mean(axis=(1, 2), dtype=np.float64)
    scales = np.divide(1, spreads, out=np.zeros(len(stack)), where=spreads > 0)

    weights = np.ones(len(stack))
    if weighted and len(stack) > 1:
        counts = np.bincount(codes)
        shares = 1 / counts[codes] / np.count_nonzero(counts)  # sums hits to the mean recall
        usual = (USUAL_COST,), (USUAL_GAMMA,)
        rates = np.array([
            _hits(part * np.float32(scale), targets, folds, *usual)[0, 0] @ shares if scale else 0
            for part, scale in zip(stack, scales, strict=True)
        ])  # fmt: skip
        weights = rates if rates.any() else weights
    weights = weights / np.linalg.norm(weights)

    factors = weights**2 * scales
    hits = _hits(combine(stack, factors), targets, folds, COSTS, GAMMAS).sum(-1)
    best = [(COSTS[c], GAMMAS[g]) for g, c in np.argwhere(hits == hits.max())]
    cost, gamma = min(best, key=_oddness)
    return Tuning(weights, factors, cost, gamma)


def combine(stack: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """The squared distances between whole, weighted vectors (Eq. 17)."""
    return np.tensordot(factors.astype(np.float32), stack, 1)


def _hits(
    distances: np.ndarray,
    targets: Targets,
    folds: np.ndarray,
    costs: tuple[float, ...],
    gammas: tuple[float, ...],
) -> np.ndarray:
    """Cross-validate: whether each row is labelled rightly, as (gammas, costs, rows)."""
    hits = np.empty((len(gammas), len(costs), len(folds)), bool)
    kernels = [rbf(distances, gamma) for gamma in gammas]
    for fold in range(folds.max() + 1):
        held = folds == fold
        codes = targets.without(held).codes
        to_templates = Templates.fit(distances, codes, targets.classes).distances(distances[held])
        for g, kernel in enumerate(kernels):
            coefficients, intercepts = solve_pairs(kernel, codes, targets.classes, np.array(costs))
            scores = vote(kernel[held] @ coefficients + intercepts[:, None], to_templates)
            hits[g][:, held] = scores.argmax(-1) == targets.codes[held]
    return hits


def _oddness(choice: tuple[float, float]) -> float:
    cost, gamma = choice
    return abs(np.log2(cost / USUAL_COST)) + abs(np.log2(gamma / USUAL_GAMMA))
