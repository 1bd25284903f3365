"""Fit a whole model, which labels rows that it has no distances for yet."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import SGDClassifier

from gpufer.classify.blocks import Recipe
from gpufer.classify.distances import part_distances, rbf, squared_distances
from gpufer.classify.groups import SEED, sample
from gpufer.classify.machine import Machine, Templates
from gpufer.classify.search import SEARCH_ROWS, Tuning, tune
from gpufer.classify.targets import Targets
from gpufer.classify.vectors import Vectors, chunks

EXACT_ROWS = 8_000  # past this many training rows the kernel is approximated
EPOCHS = 10
APPROXIMATION = (
    f"Past {EXACT_ROWS:,} training rows the RBF kernel is approximated: Nystroem features of "
    f"{SEARCH_ROWS:,} rows, with linear SVMs."
)


@dataclass
class Weighting:
    """Picks a recipe's columns and gives them their tuned scale."""

    columns: np.ndarray
    multipliers: np.ndarray

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors.take(self.columns, axis=1) * self.multipliers).astype(np.float32)


@dataclass
class Model:
    tuning: Tuning
    weighting: Weighting
    anchors: np.ndarray  # the weighted training rows that the machine measures distances to
    machine: Machine
    approximate: bool

    def scores(self, vectors: Vectors, rows: np.ndarray, device: str) -> np.ndarray:
        """(rows, classes); the highest score wins."""
        distances = (
            squared_distances(self.weighting(vectors[chunk]), self.anchors, device)
            for chunk in chunks(rows)
        )
        return np.concatenate([self.machine.scores(chunk) for chunk in distances])


def fit_model(vectors: Vectors, targets: Targets, recipe: Recipe, device: str) -> Model:
    """Fit on the rows that have a class."""
    parts = recipe.parts.values()
    searched = sample(targets.codes, SEARCH_ROWS)
    stack = part_distances(vectors[searched], parts, device)
    tuning = tune(stack, targets[searched], recipe.weighted)
    multipliers = np.repeat(np.sqrt(tuning.factors), [len(columns) for columns in parts])
    weighting = Weighting(np.concatenate(list(parts)), multipliers)

    rows = targets.used
    approximate = len(rows) > EXACT_ROWS
    kept = searched if approximate else rows
    anchors = np.concatenate([weighting(vectors[chunk]) for chunk in chunks(kept)])
    distances = squared_distances(anchors, anchors, device).astype(np.float32)
    if approximate:
        projection = _projection(anchors, tuning.gamma)
        features = np.empty((len(rows), len(anchors)), np.float32)
        for chunk in chunks(np.arange(len(rows))):
            to_anchors = squared_distances(weighting(vectors[rows[chunk]]), anchors, device)
            features[chunk] = rbf(to_anchors, tuning.gamma) @ projection
        slopes, intercepts = _linear_pairs(features, targets[rows], tuning.cost)
        templates = Templates.fit(distances, targets.codes[kept], targets.classes)
        machine = Machine(tuning.gamma, projection @ slopes, intercepts, templates)
    else:
        codes = targets.codes[kept]
        machine = Machine.fit(distances, codes, targets.classes, tuning.cost, tuning.gamma)
    return Model(tuning, weighting, anchors, machine, approximate)


def _projection(anchors: np.ndarray, gamma: float) -> np.ndarray:
    """The matrix that turns a row's kernel values at the anchors into its Nystroem features."""
    nystroem = Nystroem(gamma=gamma, n_components=len(anchors), random_state=SEED)
    nystroem.fit(anchors.astype(np.float64))
    return nystroem.normalization_.T[np.argsort(nystroem.component_indices_)]


def _linear_pairs(
    features: np.ndarray, targets: Targets, cost: float
) -> tuple[np.ndarray, np.ndarray]:
    """Linear SVMs in the order and sense of `solve_pairs`: slopes (features, pairs), intercepts."""
    slopes, intercepts = [], []
    for a, b in combinations(range(targets.classes), 2):
        rows = np.isin(targets.codes, (a, b))
        first = targets.codes[rows] == a
        if first.all() or not first.any():
            slopes.append(np.zeros(features.shape[1]))
            intercepts.append(1.0 if first.any() else -1.0)
            continue
        # Gradient descent needs centred features of about unit length. C keeps its meaning.
        pair = features[rows]
        mean = pair.mean(0, np.float64)
        pair -= mean
        variance = float(np.einsum("ij,ij->i", pair, pair).mean()) or 1.0
        pair /= np.sqrt(variance)
        alpha = 1 / (cost * len(pair) * variance)
        svm = SGDClassifier(alpha=alpha, average=True, max_iter=EPOCHS, tol=None, random_state=SEED)
        slopes.append(svm.fit(pair, first).coef_[0] / np.sqrt(variance))
        intercepts.append(svm.intercept_[0] - mean @ slopes[-1])
    return np.stack(slopes, axis=1), np.array(intercepts)
