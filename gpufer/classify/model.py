"""Fit a whole model, which labels rows that it has no distances for yet."""

from dataclasses import dataclass

import numpy as np

from gpufer.classify.approximate import EXACT_ROWS, approximate_machine
from gpufer.classify.distances import part_distances, squared_distances
from gpufer.classify.groups import sample
from gpufer.classify.machine import Machine
from gpufer.classify.recipes import Part, Recipe
from gpufer.classify.search import SEARCH_ROWS, Tuning, tune
from gpufer.classify.targets import Targets
from gpufer.classify.vectors import Vectors, chunks


@dataclass
class Model:
    tuning: Tuning
    parts: list[Part]
    anchors: np.ndarray  # the weighted training rows that the machine measures distances to
    machine: Machine
    approximate: bool

    def scores(self, vectors: Vectors, rows: np.ndarray, device: str) -> np.ndarray:
        """(rows, classes); the highest score wins."""
        distances = (
            squared_distances(weigh(vectors[chunk], self.parts, self.tuning), self.anchors, device)
            for chunk in chunks(rows)
        )
        return np.concatenate([self.machine.scores(chunk) for chunk in distances])


def fit_model(vectors: Vectors, targets: Targets, recipe: Recipe, device: str) -> Model:
    """Fit on the rows that have a class."""
    parts = list(recipe.parts.values())
    searched = sample(targets.codes, SEARCH_ROWS)
    sampled = vectors[searched]
    stack = part_distances(sampled, sampled, parts, device)
    tuning = tune(stack, targets[searched], recipe.weights)

    rows = targets.used
    approximate = len(rows) > EXACT_ROWS
    kept = searched if approximate else rows
    anchors = np.concatenate([weigh(vectors[chunk], parts, tuning) for chunk in chunks(kept)])
    if approximate:
        distances = np.empty((len(rows), len(anchors)), np.float32)
        for chunk in chunks(np.arange(len(rows))):
            weighted = weigh(vectors[rows[chunk]], parts, tuning)
            distances[chunk] = squared_distances(weighted, anchors, device)
        machine = approximate_machine(distances, rows.searchsorted(kept), targets[rows], tuning)
    else:
        distances = squared_distances(anchors, anchors, device).astype(np.float32)
        codes = targets.codes[rows]
        machine = Machine.fit(distances, codes, targets.classes, tuning.cost, tuning.gamma)
    return Model(tuning, parts, anchors, machine, approximate)


def weigh(vectors: np.ndarray, parts: list[Part], tuning: Tuning) -> np.ndarray:
    """The vector of Eq. 17: the parts side by side, each with its scale and weight."""
    scaled = zip(parts, np.sqrt(tuning.factors).tolist(), strict=True)
    return np.hstack([part(vectors) * scale for part, scale in scaled], dtype=np.float32)
