"""An evaluation for standard output: tables, or JSON."""

import json
from dataclasses import asdict

from gpufer.classify.ablation import STUDIES
from gpufer.classify.evaluate import Evaluation
from gpufer.classify.metrics import Scores
from gpufer.report import summary
from gpufer.report.summary import percent

MAX_WIDTH = 100  # past it, a confusion matrix numbers its columns


def as_json(evaluation: Evaluation) -> str:
    fields = asdict(evaluation)
    return json.dumps(fields.pop("scores") | fields)


def as_tables(evaluation: Evaluation) -> str:
    scores, classes = evaluation.scores, evaluation.classes
    lines = summary.facts(evaluation) | {
        "Accuracy": f"{percent(scores.accuracy)} ({summary.INTERVAL} {summary.interval(scores)})",
        "Mean recall": f"{percent(scores.mean_recall)} (chance {percent(summary.chance(scores))})",
    }
    sections = [
        "\n".join(f"{name:<13}{value}" for name, value in lines.items()),
        _confusion(scores, classes),
        "\n".join(evaluation.notes),
    ]
    for key, results in evaluation.ablation.items():
        title = f"{STUDIES[key].title} (the paper's {STUDIES[key].paper})"
        rows = [[name, *summary.score_cells(result)] for name, result in results.items()]
        sections += [f"\n{title}\n{'=' * len(title)}", _table([["", *summary.SCORE_HEADS], *rows])]
        sections += [f"{name}\n{_confusion(result, classes)}" for name, result in results.items()]
    return "\n\n".join(filter(None, sections))


def _confusion(scores: Scores, classes: list[str]) -> str:
    heads = classes
    if sum(len(name) + 2 for name in classes) + max(map(len, classes)) > MAX_WIDTH:
        heads = [str(place + 1) for place in range(len(classes))]
        classes = [f"{head:>2} {name}" for head, name in zip(heads, classes, strict=True)]
    rows = zip(classes, scores.confusion, scores.recall, strict=True)
    body = [[name, *map(str, counts), percent(recall)] for name, counts, recall in rows]
    return _table([["true \\ predicted", *heads, "recall"], *body])


def _table(rows: list[list[str]]) -> str:
    """Align the first column left and the others right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows
    )
