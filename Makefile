# Every target sets up what it needs in .venv. Targets for optional parts are in make/.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt
# Type checkers follow only a strict editable install, which links file by file. A folder's
# time changes when a file comes or goes, so depending on the folders keeps the links current.
EDITABLE := --config-settings-package wakeon:editable_mode=strict --editable
SOURCE_FOLDERS := $(shell find api actors adapters cli hosts messages persistence supervisor \
	-type d -not -name __pycache__)
# These need servers, clients, frameworks or a package index, and have targets of their own.
HEAVY_TESTS := tests/agents tests/frameworks tests/services tests/oracles tests/install
SUITE := pytest -q -n 2 $(addprefix --ignore=,$(HEAVY_TESTS))
EXTRAS := calendar kubernetes mcp s3
OLDEST := .tools/oldest

.PHONY: test test-oldest test-install simulate fences reference picture demo lint format install install-all lock

test: install
	$(BIN)/$(SUITE)

test-oldest: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip install --quiet --python $(OLDEST) --constraints constraints.txt --group test
	$(BIN)/uv pip install --quiet --python $(OLDEST) --resolution lowest-direct --upgrade \
		--requirements pyproject.toml $(addprefix --extra ,$(EXTRAS))
	rm -rf build/lib && $(BIN)/uv pip install --quiet --python $(OLDEST) --no-deps --reinstall .
	$(OLDEST)/bin/$(SUITE)

test-install: install
	$(BIN)/pytest -q tests/install

simulate: install
	WAKEON_FULL_SWEEP=1 $(BIN)/pytest -q -s --timeout 0 tests/simulation/test_crash_sweep.py
	$(BIN)/python -m tests.simulation.run --seeds 10000

fences: install
	$(BIN)/python -m tests.simulation.fences

reference: install
	$(BIN)/python -m tests.reference

picture: install
	$(BIN)/python -m tests.picture

demo: install
	@$(BIN)/python examples/demo.py

lint: install-all
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install-all
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

install: .venv/installed
install-all: .venv/installed .venv/installed-all

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group test --group frameworks --group lint --group bench \
		pyproject.toml --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv==0.14.0

.venv/installed: pyproject.toml constraints.txt $(SOURCE_FOLDERS) | $(BIN)/uv
	$(INSTALL) --reinstall-package wakeon --group test $(EDITABLE) . \
		--requirements pyproject.toml $(addprefix --extra ,$(EXTRAS))
	@touch $@

.venv/installed-all: pyproject.toml constraints.txt | .venv/installed
	$(INSTALL) --group frameworks --group lint --group bench --all-extras -r pyproject.toml
	@touch $@

include $(wildcard make/*.mk)
