PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test lint format generate pins bench soak

run: .venv/run-ready
	@exec $(BIN)/agentkernel serve $(ARGS)

test: .venv/dev-ready
	$(BIN)/python -m pytest $(ARGS)

lint: .venv/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev-ready
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .

generate: .venv/dev-ready
	$(BIN)/python -m codegen

pins: .venv/dev-ready
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt

bench: .venv/dev-ready .tools/peers/ready
	$(BIN)/python -m benchmarks $(ARGS)

soak: .venv/dev-ready
	$(BIN)/python -m benchmarks soak $(ARGS)

.tools/peers/ready: benchmarks/peers.txt | $(BIN)/python
	@echo "Installing the frameworks to compare with into .tools/peers ..."
	$(BIN)/python -m venv --clear .tools/peers
	.tools/peers/bin/python -m pip install --quiet --no-deps --requirement $<
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("AgentKernel needs Python 3.11 or later: run make with PYTHON=/path/to/python3.11.")'
	$(PYTHON) -m venv .venv

.venv/run-ready: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing AgentKernel into .venv ..."
	$(INSTALL) --editable '.[local]'
	@touch $@

.venv/dev-ready: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing AgentKernel and its test tools into .venv ..."
	$(INSTALL) --editable '.[local,dev]'
	@touch $@ .venv/run-ready
