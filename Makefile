# Each target sets up what it needs in .venv. Temporal and Redis install themselves on first use.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check -c constraints.txt

# Without cached bytecode, each process that a test starts takes seconds longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-fast test-upgrade scenarios test-real-model test-versions lint docs record names chaos bench bench-scale bench-flows bench-database bench-fairness api-fuzz

demo: $(VENV)/.runtime
	$(BIN)/turnkeep demo

test: $(VENV)/.dev
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m pytest -n 4 --dist loadfile -m "not thorough" $(ARGS)

# Also the tests that repeat others' checks on more inputs. Run it before a release.
test-all: $(VENV)/.dev
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m pytest -n 4 --dist loadfile $(ARGS)

# The tests that need no server and run no git hook.
test-fast: $(VENV)/.dev
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m pytest -n 2 -m "not (seam or thorough)" $(ARGS)

# Write what the turn machine does now into tests/scenarios/*.txt.
scenarios: $(VENV)/.dev
	$(BIN)/python -m pytest -q tests/scenarios --rewrite-scenarios

# Workers and a client of the last release, beside this checkout's. Needs the git history.
test-upgrade: $(VENV)/.dev
	$(BIN)/python -m pytest tests/upgrade/live.py $(ARGS)

# The tests on the newest Python, and on the oldest with the lowest versions that are allowed.
test-versions: $(VENV)/.created
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv venv --quiet --clear --python 3.13 $(VENV)/newest
	$(BIN)/uv pip install --quiet --python $(VENV)/newest -c constraints.txt -e '.[dev]'
	$(VENV)/newest/bin/python -m pytest -n 2 --dist loadfile $(ARGS)
	$(BIN)/uv venv --quiet --clear --python 3.11 $(VENV)/lowest
	$(BIN)/uv pip install --quiet --python $(VENV)/lowest --resolution lowest-direct -e '.[dev]'
	$(VENV)/lowest/bin/python -m pytest -n 2 --dist loadfile $(ARGS)

# Needs `transformers serve`: see docs/models.md.
TRANSFORMERS ?= transformers
test-real-model: $(VENV)/.dev
	TURNKEEP_TEST_TRANSFORMERS="$(TRANSFORMERS)" $(BIN)/python -m pytest tests/models/test_real_model.py $(ARGS)

chaos: $(VENV)/.runtime
	$(BIN)/python -m benchmarks.chaos $(ARGS)

# turnkeep beside its peers, which are installed apart from it. Run it on a quiet machine.
bench: $(VENV)/.runtime
	$(PYTHON) -m venv $(VENV)/peers
	$(VENV)/peers/bin/python -m pip install --quiet --disable-pip-version-check -r benchmarks/peers/requirements.txt
	$(BIN)/python -m benchmarks.peers $(VENV)/peers/bin/python $(ARGS)

# turnkeep alone: long sessions, thousands of turns, streaming, memory. Under an hour.
bench-scale: $(VENV)/.dev
	$(BIN)/python -m benchmarks.scale $(ARGS)

# A long flow, its replay, and a worker with many sleeping flows. Under 4 minutes.
bench-flows: $(VENV)/.dev
	$(BIN)/python -m benchmarks.flows $(ARGS)

# The archive, and reports over a million turns in Postgres. About 10 minutes.
bench-database: $(VENV)/.dev
	$(BIN)/python -m benchmarks.database $(ARGS)

# One tenant's turn behind another's burst, with fairness and without. About 6 minutes.
bench-fairness: $(VENV)/.dev
	$(BIN)/python -m benchmarks.fairness $(ARGS)

# Schemathesis against a throwaway server. It fails on any 5xx.
api-fuzz: $(VENV)/.fuzz
	$(BIN)/python -m tests.server.fuzz $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict --num-workers 2 turnkeep
	$(BIN)/lint-imports

# The manual's site, in build/site. A broken link or anchor fails it.
docs: $(VENV)/.dev
	$(BIN)/python -m tools.manual
	$(BIN)/zensical build --clean --strict

# Before a release: store this version's data and histories, for later versions' tests to open.
record: $(VENV)/.dev
	$(BIN)/python -m tests.releases.record

# Pin newly added public and stored names.
names: $(VENV)/.dev
	$(BIN)/python -m tests.operations.surface
	$(BIN)/python -m tests.releases.wire_names

# The pip that comes with Python 3.11 takes over twice as long to resolve the dependencies.
$(VENV)/.created:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("turnkeep needs Python 3.11 or newer. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) pip
	@touch $@

$(VENV)/.runtime: pyproject.toml constraints.txt $(VENV)/.created
	$(INSTALL) -e .
	@touch $@

$(VENV)/.fuzz: pyproject.toml constraints.txt $(VENV)/.created
	$(INSTALL) -e '.[fuzz]'
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt $(VENV)/.created
	$(INSTALL) -e '.[dev]'
	@touch $@ $(VENV)/.runtime
