"""From a feature file to a model file."""

import logging
from collections.abc import Sequence
from pathlib import Path

from gpufer.classify.estimator import ExpressionClassifier
from gpufer.classify.groups import known
from gpufer.classify.model_file import ModelFile, check_model_output
from gpufer.classify.recipes import RecipeName
from gpufer.classify.table import Normalize, Table, among, count, read_settings, usable_labels
from gpufer.devices import resolve_devices

log = logging.getLogger(__name__)


def train(
    features: Path,
    output: Path,
    *,
    recipe: RecipeName = "default",
    normalize: Normalize = None,
    classes: Sequence[str] | None = None,
    device: str = "auto",
) -> None:
    """What `gpufer train` does. The keywords are its options."""
    device = resolve_devices(device)[0]
    settings = read_settings(features)
    check_model_output(output)
    table = Table.read(features)
    labels, notes = usable_labels(table, classes, normalize)
    classifier = ExpressionClassifier(recipe, normalize=normalize, device=device)
    classifier.fit(table.X, labels, groups=table.subject, recordings=table.source)
    ModelFile(classifier.set_params(device="auto"), settings).write(output)

    if failed := among(table.failed_labels, classes).sum():
        notes.append(f"{count(failed, 'labelled clip')} had failed extraction.")
    for name in classifier.classes_:
        if len(set(table.id[labels == name])) == 1:
            notes.append(f"The class {name} has a single clip, which is too little to learn from.")
    if normalize:
        notes.append("To predict, this model needs subjects, and several clips of each.")
    for note in notes:
        log.warning("%s", note)
    log.info(
        "Wrote %s: %s of %s, with C %g and gamma %g.",
        output,
        count(known(labels), "row"),
        ", ".join(classifier.classes_),
        classifier.best_params_["C"],
        classifier.best_params_["gamma"],
    )
