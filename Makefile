# Needs only Python 3.11+ and make. Everything else is installed into .venv, from requirements/.

BIN := .venv/bin
# Tests mostly wait for processes, so more of them than cores still helps.
TEST_PROCESSES ?= 3

# Prefers a Python for which every dependency has a wheel. To choose one: make run PYTHON=/path/to/python
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' 2>/dev/null && echo $$name && exit; \
	done; echo python3)

define environment
@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Found Python " + sys.version.split()[0])' \
	|| { echo "Headrace needs Python 3.11 or newer. Install one, or name it: make PYTHON=/path/to/python" >&2; exit 1; }
@$(PYTHON) scripts/environment.py $(1)
endef

.PHONY: run test lint lock schemas bench chaos install install-dev
.NOTPARALLEL:

run: install
	@exec $(BIN)/headrace up $(ARGS)

# Reordered by their number of tests, the slowest files would run last, and alone.
test: install-dev
	$(BIN)/python -m pytest --numprocesses $(TEST_PROCESSES) --dist loadfile --no-loadscope-reorder $(ARGS)

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Keeps the versions already locked; ARGS=--upgrade moves them on.
lock:
	$(call environment,lock $(ARGS))

schemas: install
	$(BIN)/python -m headrace.events.generate
	$(BIN)/python scripts/event_reference.py

bench: install-dev
	$(BIN)/python -m bench $(ARGS)

chaos: install-dev
	$(BIN)/python -m tests.chaos $(ARGS)

install:
	$(call environment,install run)

install-dev:
	$(call environment,install dev)
