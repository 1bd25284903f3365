"""What the text and the page both say of an evaluation."""

from gpufer.classify.evaluate import Evaluation
from gpufer.classify.metrics import CONFIDENCE, Scores
from gpufer.classify.table import count

INTERVAL = f"{CONFIDENCE:.0%} interval"
SCORE_HEADS = ["Accuracy", INTERVAL, "Mean recall"]


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.1%}"


def interval(scores: Scores) -> str:
    return " to ".join(map(percent, scores.accuracy_interval))


def score_cells(scores: Scores) -> list[str]:
    """The values under `SCORE_HEADS`."""
    return [percent(scores.accuracy), interval(scores), percent(scores.mean_recall)]


def chance(scores: Scores) -> float:
    """The mean recall of any classifier that ignores the features."""
    return 1 / sum(rate is not None for rate in scores.recall)


def facts(evaluation: Evaluation) -> dict[str, str]:
    tested = count(evaluation.clips, "clip")
    if evaluation.rows != evaluation.clips:
        tested = f"{count(evaluation.rows, 'window')} of {tested}"
    if evaluation.subjects:
        tested += f" of {count(len(evaluation.subjects), 'subject')}"
    return {
        "Protocol": f"{evaluation.protocol} ({evaluation.description})",
        "Recipe": evaluation.recipe,
        "Tested": tested,
        "Failed": f"{count(evaluation.failed_clips, 'labelled clip')} failed extraction",
    }
