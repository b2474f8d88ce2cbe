PYTHON ?= python3
BIN := .venv/bin
# The tests start many processes, which would each compile Lowtide if bytecode were not kept.
PYTEST := PYTHONDONTWRITEBYTECODE= OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 4 --dist loadfile --no-loadscope-reorder
# What rests on locks or on SQL of its own runs on both databases. The rest meets PostgreSQL in the
# walk of every route, and in the tests of whole installations.
ON_BOTH := $(addprefix tests/,backups isolation jobs store totals accounts api/test_metrics.py api/test_samples.py \
	alerts/test_sending.py ingest/test_polling.py ingest/test_intake.py pipeline/test_retention.py \
	reports/test_sending.py web/fleet/test_table.py web/health)
WALK := tests/isolation/test_every_route.py
BENCH := OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks
FRONTEND := $(shell find frontend/scripts frontend/styles -type f) frontend/package-lock.json

.PHONY: demo test lint programs bench

demo: .venv/installed
	@exec $(BIN)/lowtide demo $(if $(PORT),--port $(PORT))

test:
	$(MAKE) --no-print-directory --jobs=2 programs lint
	$(PYTEST) --deselect $(WALK)::test_no_route_lets_in
	$(PYTEST) --postgresql $(ON_BOTH)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	LOWTIDE_DATA_DIR=.mypy_cache/data $(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	cd frontend && npm run --silent check

# About two hours, on a machine that does nothing else. FLEET is a real fleet in the plain CSV.
bench: programs .venv/installed-dev .venv/peers/installed
	$(BENCH).detection accuracy speed
	OPENBLAS_NUM_THREADS=1 .venv/peers/bin/python -m benchmarks.detection peers
	$(BENCH).verdicts
	$(if $(DATA),$(BENCH).real $(DATA) && $(BENCH).runtimes $(DATA)/runtimes,@echo "No DATA: skipping the real traces.")
	$(if $(FLEET),$(BENCH).advice $(FLEET) && $(BENCH).storage $(FLEET),@echo "No FLEET: skipping the backtest.")
	for name in files diagnosis metrics report poll_azure poll_kubernetes poll_prometheus poll_workers \
		storage wide year scale; \
		do $(BENCH).$$name || exit; done
	$(BENCH).scale --clusters 50 --kills

programs:
	@tests/install-programs

$(BIN)/uv:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Lowtide needs Python 3.11 or later.")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

INSTALL := $(BIN)/uv pip install --python $(BIN)/python --compile-bytecode --reinstall-package lowtide

.venv/installed: pyproject.toml $(FRONTEND) | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml $(FRONTEND) | $(BIN)/uv $(if $(shell command -v npm),,programs)
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/installed

# Apart from the rest, since Otava pins its own NumPy.
.venv/peers/installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --clear --python $(BIN)/python .venv/peers
	$(BIN)/uv pip install --python .venv/peers/bin/python --editable '.[bench]'
	@touch $@
