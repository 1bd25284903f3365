import pytest

import gpufer
from bench.media import encode
from tests.faces import face_frames
from tests.store.factory import datasets


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Twelve clips of different lengths, and one empty file. Leave it unchanged."""
    folder = tmp_path_factory.mktemp("corpus") / "videos"
    for n in range(12):
        label = ("anger", "surprise")[n % 2]
        encode(folder / label / f"{n // 2:03}.mp4", face_frames(40, label, n % 3)[: 18 + 2 * n])
    (folder / "empty.mp4").touch()
    return folder


@pytest.fixture(scope="session")
def reference(corpus):
    """The datasets of an unbroken run with one worker."""
    return datasets(gpufer.extract(corpus, corpus.parent / "f.h5", device="cpu", workers=1).output)


@pytest.fixture
def sabotage(tmp_path, monkeypatch):
    """Make workers run a statement as they open any clip whose path ends in a given way."""

    def install(ending, statement):
        (folder := tmp_path / "sabotage").mkdir()
        (folder / "sitecustomize.py").write_text(
            "import os, signal, sys, time\n"
            "if 'gpufer.pipeline.worker' in sys.orig_argv:\n"
            "    def hook(event, args):\n"
            f"        if event == 'open' and str(args[0]).endswith({ending!r}):\n"
            f"            {statement}\n"
            "    sys.addaudithook(hook)\n"
        )
        monkeypatch.syspath_prepend(folder)
        return folder

    return install
