"""An evaluation as one self-contained HTML page. Every text passes through `_tag`'s escaping."""

from collections.abc import Iterable, Sequence
from html import escape

from gpufer.classify.ablation import STUDIES
from gpufer.classify.evaluate import Evaluation
from gpufer.classify.metrics import Scores
from gpufer.report import summary
from gpufer.report.charts import bars
from gpufer.report.summary import percent

MAX_MISTAKES = 2_000
MAX_SUBJECT_BARS = 60
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #f4f6f9; margin: 0 }
main { max-width: 62rem; margin: auto; padding: 2rem 1rem; overflow-wrap: break-word }
section { background: #fff; border: 1px solid #dfe4ea; border-radius: 10px; margin-top: 1.2rem;
  padding: 1.3rem 1.6rem }
h1 { font-size: 1.7rem; margin: 0 } h2 { font-size: 1.2rem; margin: 0 }
h3 { font-size: 1rem; margin: 1rem 0 .3rem }
.aside, dt, thead { color: #59636f } .aside { margin: .1rem 0 .8rem }
.figures { display: flex; flex-wrap: wrap; gap: 0 4rem }
.figures b { display: block; font-size: 2.4rem; line-height: 1.15; color: #2b6cb0 }
dl { display: grid; grid-template-columns: auto 1fr; gap: .1rem 1.2rem; margin: .4rem 0 0 }
dd { margin: 0 }
.note { background: #fff7e3; border-left: 4px solid #e69f00; margin: .7rem 0 0;
  padding: .45rem .8rem }
svg { display: block; width: 100%; height: auto; margin: .6rem 0 }
.scroll { overflow: auto; max-height: 85vh }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .8rem; text-align: left; border-bottom: 1px solid #e6eaef }
th { font-weight: 600 } thead th { position: sticky; top: 0; background: #fff; font-weight: 500 }
.list { width: 100% } .list tbody th { font-weight: 400; overflow-wrap: anywhere }
.scores td, .scores thead th { text-align: right }
.matrix td, .matrix thead th { text-align: center; min-width: 3.6rem; padding: .45rem .5rem }
.matrix td { border: 2px solid #fff } .matrix th { border: 0 }
.matrix thead th:first-child { text-align: left; padding-left: .8rem; font-size: .85em }
details { margin-top: 1rem } summary { cursor: pointer; color: #2b6cb0 }
@media print { .scroll { max-height: none } }
"""


class Html(str):
    """Text that is already markup."""


def as_page(evaluation: Evaluation) -> str:
    title = f"Evaluation of {evaluation.features}"
    head = [
        Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width">'),
        _tag("title", title),
        _tag("style", Html(STYLE)),
    ]
    sections = [_headline(evaluation), _classes(evaluation)]
    if 1 < len(evaluation.subjects) <= MAX_SUBJECT_BARS:
        sections.append(_subjects(evaluation))
    sections += [_study(evaluation, key) for key in evaluation.ablation]
    body = _tag("main", _tag("h1", title), *sections, _mistakes(evaluation))
    return "<!doctype html>" + _tag("html", _tag("head", *head), _tag("body", body), lang="en")


def _headline(evaluation: Evaluation) -> Html:
    scores = evaluation.scores
    figures = [
        ("Accuracy", scores.accuracy, f"{summary.INTERVAL} {summary.interval(scores)}"),
        ("Mean recall", scores.mean_recall, f"Chance is {percent(summary.chance(scores))}"),
    ]
    cards = (_tag("div", name, _tag("b", percent(rate)), _aside(t)) for name, rate, t in figures)
    facts = summary.facts(evaluation).items()
    return _tag(
        "section",
        _tag("div", *cards, kind="figures"),
        _tag(
            "dl", *(part for name, fact in facts for part in (_tag("dt", name), _tag("dd", fact)))
        ),
        *(_tag("p", note, kind="note") for note in evaluation.notes),
    )


def _classes(evaluation: Evaluation) -> Html:
    scores = evaluation.scores
    return _section(
        "Classes",
        "Recall is the share of a class that was labelled rightly. In the matrix, blue cells are "
        "right and orange ones wrong, shaded by their share of the row.",
        Html(bars(evaluation.classes, {"": scores.recall}, "Recall", summary.chance(scores))),
        _matrix(scores, evaluation.classes),
    )


def _subjects(evaluation: Evaluation) -> Html:
    names, rates = zip(*evaluation.subjects.items(), strict=True)
    chart = bars(names, {"": rates}, "Accuracy", summary.chance(evaluation.scores))
    return _section("Subjects", "The more they differ, the wider the interval is.", Html(chart))


def _study(evaluation: Evaluation, key: str) -> Html:
    results, classes = evaluation.ablation[key], evaluation.classes
    series = {name: [*scores.recall, scores.mean_recall] for name, scores in results.items()}
    rows = ([name, *summary.score_cells(scores)] for name, scores in results.items())
    matrices = (_tag("div", _tag("h3", name), _matrix(results[name], classes)) for name in results)
    return _section(
        STUDIES[key].title,
        f"The paper's {STUDIES[key].paper}, on these clips and under the same protocol as above.",
        Html(bars([*classes, "Mean"], series, "Recall", summary.chance(evaluation.scores))),
        _table(["", *summary.SCORE_HEADS], map(_cells, rows), "scores"),
        _tag("details", _tag("summary", "Confusion matrices"), *matrices),
    )


def _mistakes(evaluation: Evaluation) -> Html:
    mistakes = evaluation.mistakes
    aside = f"{len(mistakes):,} of {evaluation.rows:,}."
    if len(mistakes) > MAX_MISTAKES:
        aside += f" These are the first {MAX_MISTAKES:,}; --json lists them all."
    rows = (
        _cells([row.id, f"{row.start:.2f} to {row.end:.2f}", row.subject, row.label, row.predicted])
        for row in mistakes[:MAX_MISTAKES]
    )
    table = _table(["Clip", "Seconds", "Subject", "Label", "Predicted"], rows, "list")
    return _section("Misclassified clips", aside, table if mistakes else "")


def _matrix(scores: Scores, classes: list[str]) -> Html:
    rows = []
    for true, counts in enumerate(scores.confusion):
        cells = [_shaded(n, sum(counts), guess == true) for guess, n in enumerate(counts)]
        rows.append([_tag("th", classes[true]), *cells, _tag("td", percent(scores.recall[true]))])
    return _table(["True ↓  Predicted →", *classes, "Recall"], rows, "matrix")


def _shaded(count: int, total: int, right: bool) -> Html:
    share = count / max(total, 1)
    colour = "43 108 176" if right else "230 140 0"
    ink = "#fff" if right and share > 0.7 else "inherit" if count else "#aab2bc"
    return _tag("td", str(count), style=f"background: rgb({colour} / {share:.2f}); color: {ink}")


def _section(title: str, aside: str, *content: str) -> Html:
    return _tag("section", _tag("h2", title), _aside(aside), *content)


def _aside(text: str) -> Html:
    return _tag("p", text, kind="aside")


def _cells(texts: Sequence[str]) -> list[Html]:
    return [_tag("th", texts[0]), *(_tag("td", text) for text in texts[1:])]


def _table(heads: Sequence[str], rows: Iterable[Sequence[Html]], kind: str) -> Html:
    head = _tag("thead", _tag("tr", *(_tag("th", text) for text in heads)))
    body = _tag("tbody", *(_tag("tr", *row) for row in rows))
    return _tag("div", _tag("table", head, body, kind=kind), kind="scroll")


def _tag(name: str, *children: str, kind: str = "", **attributes: str) -> Html:
    """An element, with `kind` as its class. Children that are not `Html` are escaped."""
    pairs = (attributes | {"class": kind}).items()
    opening = " ".join([name, *(f'{key}="{escape(value)}"' for key, value in pairs if value)])
    content = "".join(child if isinstance(child, Html) else escape(child) for child in children)
    return Html(f"<{opening}>{content}</{name}>")
