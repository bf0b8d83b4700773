PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# The engine has an environment of its own, which PACT looks in: its pins then never fight with ours.
ENGINE := .venv/engines/transformers

# The tests start hundreds of processes, and each would compile our source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install install-dev install-transformers install-vercel install-engines demo test test-engines lint frameworks metrics schemas

install: .venv/.installed

install-dev: .venv/.installed-dev

install-transformers: $(ENGINE)/.installed

install-vercel: install
	$(BIN)/python -m pact_adapters.vercel

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(PIP) --editable '.[dev]'
	touch $@

$(ENGINE)/.installed: grid/pact_grid/engines/installers/transformers.txt
	test -x $(ENGINE)/bin/python || $(PYTHON) -m venv $(ENGINE)
	$(ENGINE)/bin/python -m pip install --quiet --disable-pip-version-check --constraint $< 'transformers[serving]' torch
	touch $@

demo:
	$(MAKE) -j2 install install-transformers
	$(BIN)/pact grid run examples/helpdesk

# Four processes keep two cores busy, since many tests wait: for Ray, a backoff or a timeout.
test: install-dev install-vercel
	$(BIN)/pytest -n 4 --dist loadgroup --no-loadscope-reorder

# With a GPU, vLLM's current release serves. Without one, a build for CPUs serves, and the release only parses.
ENGINES = if nvidia-smi -L >/dev/null 2>&1; then \
	  release="$$(scripts/install-vllm gpu)" && vllm="$${PACT_VLLM:-$$release/bin/vllm}"; \
	else \
	  vllm="$${PACT_VLLM:-$$(scripts/build-vllm-cpu)}" && release="$$(scripts/install-vllm parser)"; \
	fi && llama="$$(scripts/install-llama-cpp)" && promptfoo="$$(scripts/install-promptfoo)"

install-engines: install-transformers
	$(ENGINES)

test-engines: install-dev install-transformers
	$(ENGINES) && \
	VLLM_RELEASE="$$release" PACT_VLLM="$$vllm" PACT_LLAMA_CPP="$$llama" PROMPTFOO="$$promptfoo" $(BIN)/pytest -m engines -rs

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: install
	$(BIN)/python -m pact.ir.schemas schemas

metrics: install-dev
	$(BIN)/python -m pact.evals.deepeval.manual docs/metrics.md

frameworks: install-dev install-vercel install-transformers
	sed '/^`make frameworks` writes/q' docs/frameworks.md > .venv/frameworks.md && echo >> .venv/frameworks.md
	$(BIN)/pact conform --store .venv/conformance --format md >> .venv/frameworks.md || [ $$? = 1 ]
	mv .venv/frameworks.md docs/frameworks.md
