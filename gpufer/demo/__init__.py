"""Synthetic face videos, for trying gpufer with no data."""
