"""The fused kernels: `cpu` (Numba) and `cuda` (Triton), over shared `constants` and `rules`.

Nothing here imports `gpufer`, and nothing here checks its arguments.
"""
