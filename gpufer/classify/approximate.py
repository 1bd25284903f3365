"""The machine for many rows: Nystroem features of the RBF kernel, and linear SVMs on them."""

from itertools import combinations

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import SGDClassifier

from gpufer.classify.distances import rbf
from gpufer.classify.groups import SEED
from gpufer.classify.machine import Machine, Templates
from gpufer.classify.search import SEARCH_ROWS, Tuning
from gpufer.classify.targets import Targets
from gpufer.classify.vectors import chunks

EXACT_ROWS = 8_000  # past this many rows the kernel is approximated
EPOCHS = 10
RIDGE = 1e-4  # on the kernel's diagonal, so that its inverse does not magnify rounding
APPROXIMATION = (
    f"Past {EXACT_ROWS:,} rows the RBF kernel is approximated: Nystroem features of "
    f"{SEARCH_ROWS:,} training rows, with linear SVMs."
)


def approximate_machine(
    distances: np.ndarray, anchors: np.ndarray, targets: Targets, tuning: Tuning
) -> Machine:
    """Fit on squared distances (rows, anchors). The anchors are the numbers of training rows."""
    among_anchors = distances[anchors]
    kernel = rbf(among_anchors, tuning.gamma) + RIDGE * np.eye(len(anchors))
    nystroem = Nystroem("precomputed", n_components=len(anchors), random_state=SEED).fit(kernel)
    projection = nystroem.normalization_.T.astype(np.float32)
    features = np.empty_like(distances)
    for chunk in chunks(np.arange(len(distances))):
        features[chunk] = rbf(distances[chunk], tuning.gamma) @ projection

    pairs = combinations(range(targets.classes), 2)
    slopes, intercepts = zip(
        *(_linear_svm(features, targets.codes, pair, tuning.cost) for pair in pairs), strict=True
    )
    templates = Templates.fit(among_anchors, targets.codes[anchors], targets.classes)
    return Machine(tuning.gamma, projection @ np.stack(slopes, 1), np.array(intercepts), templates)


def _linear_svm(
    features: np.ndarray, codes: np.ndarray, pair: tuple[int, int], cost: float
) -> tuple[np.ndarray, float]:
    """The slopes and intercept of a decision that is above 0 for the pair's first class."""
    rows = np.isin(codes, pair)
    first = codes[rows] == pair[0]
    if first.all() or not first.any():
        return np.zeros(features.shape[1]), 1.0 if first.any() else -1.0
    # Gradient descent needs centred features of about unit length. C keeps its meaning.
    scaled = features[rows]
    mean = scaled.mean(0, np.float64)
    scaled -= mean.astype(np.float32)
    spread = float(np.einsum("ij,ij->i", scaled, scaled).mean()) ** 0.5 or 1.0
    scaled /= spread
    alpha = 1 / (cost * len(scaled) * spread**2)
    svm = SGDClassifier(alpha=alpha, average=True, max_iter=EPOCHS, tol=None, random_state=SEED)
    slopes = svm.fit(scaled, first).coef_[0].astype(np.float64) / spread
    return slopes, svm.intercept_[0] - mean @ slopes
