PYTHON ?= python3
CONDA ?= micromamba
# One more than a small machine has cores, since tests also wait on servers, timeouts and the disk.
WORKERS ?= 3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test test-long test-integration lint install integration-tools

demo: .venv/.base
	$(BIN)/roigate demo

# Files keep their order, since xdist would put last those with the fewest tests, which are the slowest.
test: .venv/.dev
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder --ignore tests/integration -m "not long"

test-long: .venv/.dev
	$(BIN)/pytest --numprocesses $(WORKERS) --ignore tests/integration -m long

test-integration: .venv/.integration integration-tools
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/integration

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: .venv/.base

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/.base

# All that the integration tests need from a registry. It leaves .venv alone, so other tests can run meanwhile.
integration-tools: .integration/wheels/.done .integration/mlflow/.done .integration/tools/.done

.integration/wheels/.done: constraints.txt | $(BIN)/python
	$(BIN)/python -m pip wheel --quiet --disable-pip-version-check --constraint $< --wheel-dir $(@D) pyspark
	touch $@

.venv/.integration: .venv/.dev .integration/wheels/.done
	$(INSTALL) --find-links .integration/wheels --editable '.[dev,spark]'
	touch $@

.integration/mlflow/.done: tests/integration/mlflow-requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

# Kubernetes's control plane, from conda-forge. Set CONDA=conda if you have no micromamba.
.integration/tools/.done: tests/integration/tools.txt
	rm -rf $(@D)
	$(CONDA) create --quiet --yes --prefix $(CURDIR)/$(@D) --override-channels --channel conda-forge --file $<
	touch $@
