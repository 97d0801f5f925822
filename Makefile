PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
NODE_READY := $(if $(shell command -v npm),node_modules/.ready)
MCP_SERVERS := $(if $(NODE_READY),tests/cli/clients/servers/node_modules/.ready)
NO_NODE := @echo "Skipped eslint, tsc and prettier: the Node.js toolchain is not installed."; test -z "$$CI"
GO := $(shell command -v go)
GO_BENCHMARK := ../../benchmarks/contenders/sdk_go.go
GO_LINT := cd sdk/go && ! gofmt -l . $(GO_BENCHMARK) | grep . && for code in ./... $(GO_BENCHMARK); do \
	go vet $$code && go run honnef.co/go/tools/cmd/staticcheck@v0.8.2 $$code || exit; done
NO_GO := @echo "Skipped gofmt, go vet and staticcheck: the Go toolchain is not installed."; test -z "$$CI"
PARALLEL := --numprocesses 3 --dist loadfile $(if $(CI),--durations=20)
TWO_NODES := tests/gateway tests/runtime --ignore tests/gateway/access --ignore tests/runtime/agents
TWO_NODES_BEFORE_RELEASE := $(addprefix tests/,runtime/agents sdk/conformance context system/durability)

.PHONY: run test test-slow test-all fuzz lint format generate pins bench soak chaos

run: .venv/run-ready
	@exec $(BIN)/agentkernel serve $(ARGS)

# The quick tier. tests/conftest.py says which tests are slow.
test: .venv/dev-ready $(NODE_READY) $(MCP_SERVERS)
	$(BIN)/python -m pytest $(or $(ARGS),$(PARALLEL) -m "not slow and not long")

# CI runs this after `test`.
test-slow: .venv/dev-ready $(NODE_READY) $(MCP_SERVERS)
	$(BIN)/python -m pytest $(PARALLEL) -m "slow and not long"
	$(BIN)/python -m pytest $(PARALLEL) --cluster $(TWO_NODES)

# Everything, for a release. CI has no time for the last two commands.
test-all: test test-slow
	$(BIN)/python -m pytest $(PARALLEL) -m long
	$(BIN)/python -m pytest $(PARALLEL) --cluster $(TWO_NODES_BEFORE_RELEASE)

FUZZ_EXAMPLES ?= 20000
fuzz: .venv/dev-ready
	FUZZ_EXAMPLES=$(FUZZ_EXAMPLES) $(BIN)/python -m pytest tests/system/fuzz --timeout 0 $(ARGS)

chaos: .venv/dev-ready
	$(BIN)/python -m tests.system.durability.chaos $(ARGS)

lint: .venv/dev-ready $(NODE_READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(if $(NODE_READY),npm run --silent lint,$(NO_NODE))
	$(if $(GO),$(GO_LINT),$(NO_GO))

format: .venv/dev-ready $(NODE_READY)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .
	$(if $(NODE_READY),npm run --silent format)
	$(if $(GO),cd sdk/go && gofmt -w . $(GO_BENCHMARK))

generate: .venv/dev-ready
	$(BIN)/python -m codegen

pins: .venv/dev-ready
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt

bench: .venv/dev-ready $(NODE_READY) .tools/peers/ready
	$(BIN)/python -m benchmarks $(ARGS)

soak: .venv/dev-ready
	$(BIN)/python -m benchmarks soak $(ARGS)

.tools/peers/ready: benchmarks/peers.txt | $(BIN)/python
	@echo "Installing the frameworks to compare with into .tools/peers ..."
	$(BIN)/python -m venv --clear .tools/peers
	.tools/peers/bin/python -m pip install --quiet --no-deps --requirement $<
	@touch $@

node_modules/.ready: package.json package-lock.json
	@echo "Installing the JavaScript tools into node_modules ..."
	npm ci --ignore-scripts --no-audit --no-fund --loglevel error
	@touch $@

tests/cli/clients/servers/node_modules/.ready: tests/cli/clients/servers/package.json tests/cli/clients/servers/package-lock.json
	@echo "Installing the MCP servers that the tests run ..."
	cd $(<D) && npm ci --ignore-scripts --no-audit --no-fund --loglevel error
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
