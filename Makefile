# Needs only Python 3.10 to 3.13. Everything is installed into $(VENV).
PYTHON ?= python3
VENV ?= .venv
TENSORFLOW ?= tensorflow

.PHONY: run test lint bench bench-records peers

run: $(VENV)/.installed-test
	$(VENV)/bin/tfa-ext train Pendulum-v1 --steps 10000

test: $(VENV)/.installed-test
	$(VENV)/bin/python -m pytest -q -n 2

lint: $(VENV)/.installed-test
	$(VENV)/bin/uv pip install -q --python $(VENV) ruff mypy
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

bench: $(VENV)/.installed-test $(VENV)/.installed-mujoco peers
	$(VENV)/bin/python benchmarks/sac_speed.py
	$(VENV)/bin/python benchmarks/variant_speed.py
	$(VENV)/bin/python benchmarks/environment_speed.py
	$(VENV)/bin/python benchmarks/save_cost.py
	$(VENV)/bin/python benchmarks/parallel_speed.py

# Stock cannot write records on NumPy 2.
bench-records:
	$(MAKE) .venv-tf2.15/.installed-test VENV=.venv-tf2.15 'TENSORFLOW=tensorflow==2.15.*'
	.venv-tf2.15/bin/python benchmarks/record_speed.py
	.venv-tf2.15/bin/python benchmarks/record_memory.py

# The peers need other versions of NumPy and friends, so they get an environment of their own.
peers: .venv-peers/.installed

.venv-peers/.installed: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install -q -r $<
	touch $@

# uv, because pip cannot override the pins of TF-Agents that fail on Python 3.12 and later.
$(VENV)/.installed-%: setup.py overrides.txt | $(VENV)/bin/uv
	$(VENV)/bin/uv pip install -q --python $(VENV) --override overrides.txt -e ".[$*]" "$(TENSORFLOW)"
	touch $@

$(VENV)/bin/uv:
	@$(PYTHON) -c 'import sys; v = sys.version_info[:2]; \
		sys.exit(0 if (3, 10) <= v <= (3, 13) else "Python 3.10 to 3.13 is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install -q uv
