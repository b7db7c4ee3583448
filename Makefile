PYTHON ?= python3
BIN := .venv/bin
VERSION := $(shell cat .python-version)
# From the root directory, since pyenv's python3 fails beside a .python-version that it has not installed.
CREATE_VENV := cd / && $(PYTHON) "$(CURDIR)/scripts/create_venv.py"

.PHONY: eval weights bench bench-compare soak test-integration test-package browser conformance run install test test-models lint

run: install
	$(BIN)/hitherto serve

install: .venv/installed

# The hash seed makes the seeded random histories repeat exactly, since they iterate over sets.
test: lint browser
	PYTHONHASHSEED=0 $(BIN)/pytest -n 2 -q

# Tests against slow or large external programs, which each test installs itself.
test-integration: .venv/installed-dev
	$(BIN)/pytest -q tests/integration

test-package: .venv/installed-dev
	$(BIN)/python -m tests.system.packaging

soak: .venv/installed-dev
	SOAK_OPERATIONS=100000 $(BIN)/pytest -n 2 -q tests/graph/ledger/test_histories.py
	SOAK_OPERATIONS=10000 $(BIN)/pytest -q tests/graph/rules/test_histories.py
	SOAK_KILLS=100 $(BIN)/pytest -q -s tests/system/test_faults.py -k acknowledged

bench: .venv/installed-dev
	$(BIN)/pip install -q -c constraints.txt -e '.[bench]'
	$(BIN)/python -m tests.benchmarks $(or $(DATA),$(error Set DATA to the directory of data sets)) $(ONLY)

bench-compare: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.compare $(or $(COMMIT),$(error Set COMMIT to the commit to compare with)) $(OPTIONS)

# The `models` extra brings torch, so it has an environment of its own.
test-models: .venv-models/installed
	.venv-models/bin/pytest -q tests/models

eval: install
	$(BIN)/python -m tests.evaluation.evaluate "$(DATA)" $(ONLY)
	$(if $(ONLY),,$(BIN)/python -m tests.evaluation.recall "$(DATA)")

weights: .venv-models/installed
	.venv-models/bin/pip install -q -c constraints.txt -e '.[training]'
	.venv-models/bin/python -m extract.training.build "$(DATA)" $(or $(EPOCHS),12)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs npm. The official MCP tools are fetched into .venv, with the Node that they need.
conformance: .venv/installed-dev
	npm install --prefix .venv/mcp-tools --no-audit --no-fund --loglevel error node@26 \
		@modelcontextprotocol/inspector@2.19.0 @modelcontextprotocol/conformance@0.2.0-alpha.12
	$(BIN)/python -m tests.system.conformance .venv/mcp-tools/node_modules/.bin

# The browser tests use a Chromium on PATH. With none, Debian's is installed as root, or else Playwright's own.
browser: .venv/installed-dev
	@command -v chromium || command -v chromium-browser || command -v google-chrome \
	|| { [ "$$(id -u)" = 0 ] && grep -qx ID=debian /etc/os-release && apt-get update -q && apt-get install -qy chromium; } \
	|| $(BIN)/playwright install $$([ "$$(id -u)" = 0 ] && echo --with-deps) chromium

$(BIN)/python$(VERSION):
	$(CREATE_VENV) "$(CURDIR)/.venv"

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python$(VERSION)
	$(BIN)/pip install -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python$(VERSION)
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@ .venv/installed

.venv-models/installed: pyproject.toml constraints.txt
	$(CREATE_VENV) "$(CURDIR)/.venv-models"
	.venv-models/bin/pip install -q -c constraints.txt -e '.[dev,models]'
	touch $@
