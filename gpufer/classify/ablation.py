"""The paper's experiments (5.2), as recipes."""

from dataclasses import dataclass

from gpufer.classify.blocks import SUBREGIONS, Layout, Recipe
from gpufer_kernels.constants import PLANES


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

    def planes(*regions: str, weighted: bool = True) -> Recipe:
        parts = layout.parts(regions)
        return Recipe({plane: parts[plane] for plane in PLANES}, weighted)

    face = layout.parts(["face"])
    return {
        **{part: Recipe({part: face[part]}) for part in (*PLANES, "flow")},
        **{region: planes(region) for region in ("face", *SUBREGIONS)},
        "unweighted": planes("face", weighted=False),
        "phog_top": planes(*SUBREGIONS),
        "paper": layout.recipe("paper"),
    }
