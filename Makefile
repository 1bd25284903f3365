# `make demo` and `make test` each set up a virtual environment of their own.
PYTHON ?= python3
# The PyTorch to install first, such as TORCH=torch==2.13.0.
TORCH ?= torch
DEVICE ?= cuda:0
RESULTS ?= bench/results

.PHONY: demo test lint bench gpu-check

demo: .venv/ready
	.venv/bin/gpufer demo

test: .venv-dev/ready
	.venv-dev/bin/gpufer models
	.venv-dev/bin/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: .venv-dev/ready
	.venv-dev/bin/ruff check
	.venv-dev/bin/ruff format --check
	.venv-dev/bin/mypy

bench: .venv-dev/ready .venv-peer/ready
	GPUFER_PEER_PYTHON=.venv-peer/bin/python .venv-dev/bin/python -m bench --results $(RESULTS) $(ONLY)

# Installs nothing: it runs this checkout on the packages that $(PYTHON) already has.
gpu-check:
	PYTHONPATH="$(CURDIR):$(CURDIR)/kernels:$$PYTHONPATH" \
		$(PYTHON) -m bench gpu --device $(DEVICE) --results $(RESULTS)

.venv/ready: PACKAGES = -e .
.venv-dev/ready: PACKAGES = -e '.[dev]'
.venv/ready .venv-dev/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q '$(TORCH)'
	$(@D)/bin/pip install -q $(PACKAGES)
	touch $@

.venv-peer/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q mediapipe==0.10.21
	touch $@
