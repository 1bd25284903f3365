from dataclasses import dataclass

import pytest
import torch

import gpufer


@dataclass
class Ops:
    """The public ops on one back end and device, from NumPy to NumPy."""

    backend: str
    device: str

    def __getattr__(self, name):
        if name not in gpufer.__all__:
            raise AttributeError(name)

        def op(clips, *more):
            given = [self._to(c) for c in clips] if isinstance(clips, list) else self._to(clips)
            # A tensor made with no device named would be a meta tensor, and fail.
            with torch.device("meta"):
                result = getattr(gpufer, name)(given, *more, backend=self.backend)
            if isinstance(result, torch.Tensor):
                return self._back(result)
            return [self._back(each) for each in result]

        return op

    def _to(self, array):
        return torch.tensor(array.copy(), device=self.device)

    def _back(self, tensor):
        assert tensor.device.type == self.device
        return tensor.cpu().numpy()


@pytest.fixture(
    scope="session",
    params=[
        Ops("numba", "cpu"),
        Ops("torch", "cpu"),
        pytest.param(Ops("triton", "cuda"), marks=pytest.mark.cuda),
        pytest.param(Ops("torch", "cuda"), marks=pytest.mark.cuda),
    ],
    ids=["numba", "torch", "triton-cuda", "torch-cuda"],
)
def ops(request):
    return request.param


@pytest.fixture(scope="session")
def real_clip(data):
    return gpufer.align_faces(data / "java-sed/01-01-03_01.mp4").frames
