# Needs only Python 3.10 to 3.13. Everything is installed into $(VENV).
PYTHON ?= python3
VENV ?= .venv
TENSORFLOW ?= tensorflow

.PHONY: run test lint bench peers

run: $(VENV)/.installed-test
	$(VENV)/bin/tfa-ext train Pendulum-v1 --steps 10000

test: $(VENV)/.installed-test
	$(VENV)/bin/python -m pytest -q -n 2

lint: $(VENV)/.installed-test
	$(VENV)/bin/uv pip install -q --python $(VENV) ruff mypy
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# Stock cannot write records on NumPy 2, so those rows run on TensorFlow 2.15.
bench: $(VENV)/.installed-test $(VENV)/.installed-mujoco peers
	$(MAKE) .venv-tf2.15/.installed-test VENV=.venv-tf2.15 'TENSORFLOW=tensorflow==2.15.*'
	$(VENV)/bin/python benchmarks/speed.py '$(ONLY)'

# The peers need other versions of NumPy and friends, so they get an environment of their own.
peers: .venv-peers/.installed

.venv-peers/.installed: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install -q -r $<
	touch $@

# uv, because pip cannot override the pins of TF-Agents that fail on Python 3.12 and later.
# Unlike pip it leaves no bytecode unless asked, and TensorFlow then takes twice as long to import.
$(VENV)/.installed-%: setup.py overrides.txt | $(VENV)/bin/uv
	$(VENV)/bin/uv pip install -q --python $(VENV) --compile-bytecode --override overrides.txt \
		-e ".[$*]" "$(TENSORFLOW)"
	touch $@

$(VENV)/bin/uv:
	@$(PYTHON) -c 'import sys; v = sys.version_info[:2]; \
		sys.exit(0 if (3, 10) <= v <= (3, 13) else "Python 3.10 to 3.13 is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install -q uv
