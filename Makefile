PYTHON ?= python3
ARGS ?= algo=dqn env=Breakout minutes=3
BIN := $(if $(filter Windows_NT,$(OS)),.venv/Scripts,.venv/bin)
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: train test lint bench gpu-check

train: .venv/core-installed
	$(BIN)/python train.py $(ARGS)

test: lint
	$(BIN)/pytest -q -n 2

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev-installed
	$(BIN)/python benchmarks/speed.py $(BENCH)
	$(if $(BENCH),,$(BIN)/python benchmarks/costs.py)

gpu-check: .venv/dev-installed
	$(BIN)/python -c "import torch; torch.cuda.init()"
	$(BIN)/pytest -q tests/gpu
	$(BIN)/python benchmarks/gpu.py $(BENCH)

.venv/core-installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable ".[video,export,go]"
	@echo > $@

.venv/dev-installed: .venv/core-installed
	$(PIP) --editable ".[dev]"
	@echo > $@
