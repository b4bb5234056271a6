PYTHON ?= python$(shell cat .python-version)
LOWEST ?= .venv/lowest
BIN := .venv/bin

.PHONY: demo test lint test-lowest

demo: .venv/demo.installed
	$(BIN)/python examples/indian_pines.py demo.png

test: .venv/dev.installed
	$(BIN)/pytest -q -n 2

# The whole suite on the oldest version of each dependency that pyproject.toml allows.
test-lowest: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable ".[dev]"
	$(LOWEST)/bin/pytest -q $(TESTS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
