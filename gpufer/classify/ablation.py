"""The paper's experiments (5.2), as recipes."""

from dataclasses import dataclass

from gpufer.classify.blocks import Layout
from gpufer.classify.recipes import SUBREGIONS, Recipe, named_recipe, plain_recipe
from gpufer_kernels.constants import PLANES, REGIONS


@dataclass(frozen=True)
class Study:
    """A comparison in the paper: the name that each experiment has in it."""

    title: str
    paper: str
    experiments: dict[str, str]


STUDIES = {
    "planes": Study(
        "Each plane of the whole face",
        "Fig. 7",
        {"XY": "xy", "XT": "xt", "YT": "yt", "All three": "unweighted"},
    ),
    "weighting": Study(
        "Weighting the planes", "Fig. 8", {"Unweighted": "unweighted", "Weighted": "face"}
    ),
    "regions": Study(
        "Facial regions",
        "Fig. 9 and Table 2",
        {"Whole face": "face"}
        | {region.capitalize(): region for region in SUBREGIONS}
        | {"Four regions": "phog_top"},
    ),
    "descriptors": Study(
        "Flow, PHOG-TOP and both",
        "Tables 3 to 5",
        {"Flow": "flow", "PHOG-TOP": "phog_top", "Both": "paper"},
    ),
}


def experiments(layout: Layout) -> dict[str, Recipe]:
    """Each experiment that the studies name, once."""
    planes, face = tuple(PLANES), ("face",)
    return {
        **{part: plain_recipe(layout, (part,), face) for part in (*planes, "flow")},
        **{region: plain_recipe(layout, planes, (region,)) for region in REGIONS},
        "unweighted": plain_recipe(layout, planes, face, "equal"),
        "phog_top": plain_recipe(layout, planes, SUBREGIONS),
        "paper": named_recipe("paper", layout),
    }
