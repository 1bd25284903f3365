"""Benchmarks beside the peers. Run each as a module: `python -m bench.NAME`."""
