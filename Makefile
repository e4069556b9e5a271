PYTHON ?= python3
IMPLICIT_BASE_PYTHON ?= python3.14
VENV ?= .venv
BIN := $(VENV)/bin
COFI := $(BIN)/cofi

DATASETS := ml100k ml1m usertag netflix5k5k
STUDIES := set-size factors separately

.PHONY: run test test-quick lint tables studies report reproduce beyond public baselines horizon check bench

# git ignores runs/. Metric values differ slightly between CPUs, so results/ is left as committed.
run: $(VENV)/installed
	$(COFI) run configs/ml100k.yaml --out runs/ml100k

test: $(VENV)/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal $(TESTS)

test-quick: $(VENV)/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow" $(TESTS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Search, ship the choices beside the config, then train and score.
tables: $(VENV)/installed
	set -e; for name in $(DATASETS); do \
	  $(COFI) tune $$name; \
	  cp results/$$name/chosen.json configs/chosen/$$name.json; \
	  $(COFI) run $$name; \
	done

# Each study has the main table's setting as one of its points.
studies: $(VENV)/installed
	set -e; for name in $(STUDIES); do $(COFI) run $$name --reuse results; done

report: $(VENV)/installed
	$(COFI) report $(addprefix results/,$(DATASETS) $(STUDIES))

reproduce: tables studies
	$(MAKE) report

beyond: $(VENV)/installed
	$(COFI) tune beyond
	set -e; for name in $(DATASETS); do \
	  cp results/beyond/$$name/chosen.json configs/chosen/$$name-beyond.json; \
	done
	$(COFI) run beyond

public: $(VENV)/installed
	$(COFI) run public

baselines: $(VENV)/installed-torch
	$(COFI) run gowalla-baselines --out results/baselines/gowalla
	$(COFI) tune ml1m-m1-all --out results/baselines/ml1m-m1
	cp results/baselines/ml1m-m1/chosen.json configs/baselines/chosen/ml1m-m1-all.json
	$(COFI) run ml1m-m1-all --out results/baselines/ml1m-m1

horizon: $(VENV)/installed
	$(BIN)/python scripts/evaluate_horizon.py

check: $(VENV)/installed
	COFI=$(COFI) sh scripts/check-results

# LensKit needs an older pandas and implicit has no build for Python 3.15, so each has its own
# environment.
bench: $(VENV)/installed-torch
	$(BIN)/pip install -q -c constraints.txt cornac
	$(IMPLICIT_BASE_PYTHON) -m venv $(VENV)/implicit
	$(VENV)/implicit/bin/pip install -q -c constraints.txt implicit
	$(PYTHON) -m venv $(VENV)/lenskit
	$(VENV)/lenskit/bin/pip install -q torch==2.16.0 lenskit
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE LENSKIT_PYTHON=$(abspath $(VENV))/lenskit/bin/python \
	  IMPLICIT_PYTHON=$(abspath $(VENV))/implicit/bin/python $(BIN)/python -m scripts.bench $(PARTS)

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install -q -c constraints.txt -e ".[cluster,search,dev]"
	touch $@

$(VENV)/installed-torch: $(VENV)/installed-dev
	$(BIN)/pip install -q -c constraints.txt -e ".[torch]"
	touch $@
