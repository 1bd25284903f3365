"""From what the user names (videos, folders and manifests) to a list of clips."""

from gpufer.corpus.datasets import DATASETS, dataset_defaults
from gpufer.corpus.find import find_clips

__all__ = ["DATASETS", "dataset_defaults", "find_clips"]
