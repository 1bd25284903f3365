"""Fit a whole model, which labels rows that it has no distances for yet."""

from dataclasses import dataclass

import numpy as np

from gpufer.classify.approximate import EXACT_ROWS, approximate_machine
from gpufer.classify.blocks import Recipe
from gpufer.classify.distances import part_distances, squared_distances
from gpufer.classify.groups import sample
from gpufer.classify.machine import Machine
from gpufer.classify.search import SEARCH_ROWS, Tuning, tune
from gpufer.classify.targets import Targets
from gpufer.classify.vectors import Vectors, chunks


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
    sampled = vectors[searched]
    stack = part_distances(sampled, sampled, parts, device)
    tuning = tune(stack, targets[searched], recipe.weighted)
    multipliers = np.repeat(np.sqrt(tuning.factors), [len(columns) for columns in parts])
    weighting = Weighting(np.concatenate(list(parts)), multipliers)

    rows = targets.used
    approximate = len(rows) > EXACT_ROWS
    kept = searched if approximate else rows
    anchors = np.concatenate([weighting(vectors[chunk]) for chunk in chunks(kept)])
    if approximate:
        distances = np.empty((len(rows), len(anchors)), np.float32)
        for chunk in chunks(np.arange(len(rows))):
            distances[chunk] = squared_distances(weighting(vectors[rows[chunk]]), anchors, device)
        machine = approximate_machine(distances, rows.searchsorted(kept), targets[rows], tuning)
    else:
        distances = squared_distances(anchors, anchors, device).astype(np.float32)
        codes = targets.codes[rows]
        machine = Machine.fit(distances, codes, targets.classes, tuning.cost, tuning.gamma)
    return Model(tuning, weighting, anchors, machine, approximate)
