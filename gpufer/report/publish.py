"""Evaluate a feature file, write its page, and give the text for standard output."""

import logging
from pathlib import Path
from typing import Any

from gpufer.classify.evaluate import evaluate
from gpufer.classify.outputs import check_output, write_output
from gpufer.report import text

log = logging.getLogger(__name__)


def publish(
    features: Path, *, report: Path | None = None, as_json: bool = False, **options: Any
) -> str:
    """What `gpufer evaluate` does. `options` are the keywords of `evaluate`."""
    if report is not None:
        check_output(report, "an HTML page", _is_page)
    evaluation = evaluate(features, **options)
    if report is not None:
        from gpufer.report.page import as_page  # matplotlib is slow to import

        write_output(report, as_page(evaluation).encode(errors="replace"))
        log.info("Wrote %s", report)
    if not as_json:
        return text.as_tables(evaluation)
    for note in evaluation.notes:
        log.warning("%s", note)
    return text.as_json(evaluation)


def _is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16).lower().startswith((b"<!doctype html", b"<html"))
