PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

# The tests start hundreds of processes, and each would compile our source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install install-dev install-transformers install-vercel install-engines demo test test-engines soak lint frameworks reference schemas
.PHONY: install-llama-cpp install-vllm install-test-programs

install: .venv/.installed

install-dev: .venv/.installed-dev

# What `pact engine install transformers` calls. It needs none of PACT's requirements, so both can install at once.
install-transformers: | $(BIN)/python
	PYTHONPATH=.:grid $(BIN)/python -c 'from pact_grid.engines.installers.transformers import install; install(print)'

install-llama-cpp: install
	$(BIN)/pact engine install llama.cpp

# Where vLLM cannot be had, its tests are skipped. On x86-64 Linux with micromamba it can, so there a failure is one.
install-vllm: install
	$(BIN)/pact engine install vllm || [ "$$(uname -sm)" != "Linux x86_64" ] || ! command -v micromamba

install-test-programs:
	scripts/install-vllm-parser
	scripts/install-promptfoo

install-engines: install-transformers install-llama-cpp install-vllm install-test-programs

install-vercel: install
	$(BIN)/python -m pact_adapters.vercel

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(PIP) --editable '.[dev]'
	touch $@

demo:
	$(MAKE) -j2 install install-transformers
	$(BIN)/pact grid run examples/helpdesk

# Four processes keep two cores busy, since many tests wait: for Ray, a backoff or a timeout.
test: install-dev install-vercel
	$(BIN)/pytest -n 4 --dist loadgroup --no-loadscope-reorder

COMMAND_OF = $$($(BIN)/python -c 'from pact_grid import api; print({e.name: e.command for e in api.list_engines()}["$(1)"] or "")')

test-engines: install-dev install-engines
	PACT_VLLM="$(call COMMAND_OF,vllm)" PACT_LLAMA_CPP="$(call COMMAND_OF,llama.cpp)" \
	VLLM_RELEASE="$$(scripts/install-vllm-parser)" PROMPTFOO="$$(scripts/install-promptfoo)" $(BIN)/pytest -m 'engines and not soak' -rs

# PACT_SOAK_SEEDS=100 runs more seeds.
soak: install-dev install-llama-cpp
	$(BIN)/pytest -m soak -rs tests/soak

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: install
	$(BIN)/python -m pact.ir.schemas schemas

reference: install-dev
	$(BIN)/python -m scripts.reference docs/reference

frameworks: install-dev install-vercel install-transformers
	sed '/^`make frameworks` writes/q' docs/reference/conformance.md > .venv/conformance.md && echo >> .venv/conformance.md
	$(BIN)/pact conform --store .venv/conformance --format md >> .venv/conformance.md || [ $$? = 1 ]
	mv .venv/conformance.md docs/reference/conformance.md
