"""What a classifier's vector is made of."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from gpufer.classify.blocks import PLAIN, Layout, choose
from gpufer.errors import GpuferError
from gpufer_kernels.constants import BINS, DEPTH, GRID_COLUMNS, GRID_ROWS, PLANES, REGIONS

RecipeName = Literal["default", "paper"]
Weights = Literal["equal", "rates", "rates above chance"]  # "rates" is Eq. 21

SUBREGIONS = tuple(region for region in REGIONS if region != "face")


@dataclass(frozen=True)
class Part:
    """Columns that share a scale and a weight. Each is added to its twin, if it has one."""

    columns: np.ndarray
    twins: np.ndarray | None = None

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        values = vectors.take(self.columns, axis=1)
        return values if self.twins is None else values + vectors.take(self.twins, axis=1)


@dataclass(frozen=True)
class Recipe:
    parts: dict[str, Part]
    weights: Weights = "rates"


def named_recipe(name: str, layout: Layout) -> Recipe:
    choose("recipe", name, get_args(RecipeName))
    if name == "paper" and PLAIN not in layout.shapes:
        return plain_recipe(layout, (*PLANES, "flow"), SUBREGIONS)
    parts = {key: _folded(key, columns) for key, columns in layout.parts().items()}
    return Recipe(parts, "rates above chance")


def plain_recipe(
    layout: Layout, names: tuple[str, ...], regions: tuple[str, ...], weights: Weights = "rates"
) -> Recipe:
    """These PHOG planes of these regions, and these other blocks, as they are."""
    columns = layout.parts(regions)
    if missing := [name for name in names if name not in columns]:
        raise GpuferError(f"the paper's recipe needs {', '.join(missing)}: load every block")
    return Recipe({name: Part(columns[name]) for name in names}, weights)


def _folded(name: str, columns: np.ndarray) -> Part:
    """Add a part to its mirror image, which keeps what both sides of the face share.

    Expressions are mostly symmetric, and lighting and a turned head are not. YT is the same in a
    mirror already. The other blocks stay whole, so that left can still be told from right.
    """
    if name in ("xt", "xy"):
        twins = columns.reshape(-1, len(order := _mirrored_phog()))[:, order].ravel()
    elif name == "motion":
        twins = columns.reshape(GRID_ROWS, GRID_COLUMNS, -1)[:, ::-1].ravel()
    else:
        return Part(columns)
    once = columns <= twins
    return Part(columns[once], twins[once])


def _mirrored_phog() -> np.ndarray:
    """Where each value of an XT or XY vector lies for the mirrored face. Regions are symmetric."""
    bins = (BINS // 2 - 1 - np.arange(BINS)) % BINS  # an angle becomes 180° less itself
    cells: list[int] = []
    for side in (1 << level for level in range(DEPTH + 1)):
        cells.extend(len(cells) + np.arange(side**2).reshape(side, side)[:, ::-1].ravel())
    return (BINS * np.array(cells)[:, None] + bins).ravel()
