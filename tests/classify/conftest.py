import logging
from types import SimpleNamespace

import pytest

from gpufer.cli import app
from tests.classify import corpus


@pytest.fixture(scope="session")
def features(tmp_path_factory):
    """Four subjects, three classes, two takes; and two failed clips, one of them labelled."""
    failures = [("videos/x.mp4", "fear", "no face"), ("videos/y.mp4", "", "no face")]
    path = tmp_path_factory.mktemp("classify") / "features.h5"
    return corpus.write(path, *corpus.design(), failures=failures)


@pytest.fixture
def run(capsys, caplog):
    """Run a command in this process. A `GpuferError` is raised."""
    caplog.set_level(logging.INFO, "gpufer")

    def call(*arguments):
        caplog.clear()
        status = app(list(map(str, arguments)), standalone_mode=False)
        return SimpleNamespace(status=status or 0, out=capsys.readouterr().out, log=caplog.text)

    return call
