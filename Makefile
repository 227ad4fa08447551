# Each target does its own set-up. All that a machine needs is Python 3.11 or newer, and make.

VENV ?= .venv
BIN := $(VENV)/bin
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)

.PHONY: help demo sandbox test quick browser lowest versions interop e2e chaos model bench lint format generate pins

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | while IFS='|' read -r name text; do printf '%-12s %s\n' "$$name" "$$text"; done

demo: $(VENV)/installed ## Break an application in a local cluster, and watch Trimtab keep it
	@$(BIN)/python -m examples.demo

sandbox: $(VENV)/installed ## Run a local cluster with Trimtab in it
	@$(BIN)/trimtab sandbox

# Each job has clusters of its own. They mostly wait, so four suit even two cores.
JOBS ?= 4
test: $(VENV)/installed-dev ## Run the tests in JOBS processes; ARGS goes to pytest
	$(BIN)/pytest --numprocesses=$(JOBS) --dist=loadfile --no-loadscope-reorder $(ARGS)

quick: $(VENV)/installed-dev ## Run the tests that need no cluster
	$(BIN)/pytest --numprocesses=2 -m 'not slow' $(ARGS)

browser: $(VENV)/installed-dev ## Test the HTML report in headless Chromium, which must be installed
	$(BIN)/pytest browser

lowest: $(VENV)/installed-dev ## Run a short test at the lowest versions that pyproject.toml allows
	$(BIN)/python -m tools.lowest

# The oldest that is supported, and the newest that conda-forge has.
VERSIONS ?= 1.30.3 1.34.3
versions: ## Run the tests on each Kubernetes in VERSIONS
	set -e; for version in $(VERSIONS); do TRIMTAB_K8S_VERSION=$$version $(MAKE) test; done

interop: $(VENV)/installed-dev ## Run the Flux recipe on Flux's library, and `trimtab check` on the examples; needs Go
	$(BIN)/pytest interop
	cd examples/go-operator && go build -trimpath -o ../../build/site-operator .
	$(BIN)/trimtab check -f examples/go-operator/crd.yaml -f examples/go-operator/site.yaml -- build/site-operator
	$(BIN)/trimtab check -f examples/operator/crd.yaml -f examples/operator/server.yaml -- \
		$(BIN)/kopf run --standalone --all-namespaces examples/operator/server_operator.py

# Empty unless given to make itself: a variable in the environment must not choose a cluster.
CONTEXT =
IMAGE =
e2e: $(VENV)/installed-dev ## Run the image under a kubelet: in a QEMU guest, or IMAGE in the cluster of CONTEXT
	$(BIN)/python -m e2e $(if $(CONTEXT),--context='$(CONTEXT)') $(if $(IMAGE),--image='$(IMAGE)') $(ARGS)

SEED ?= 1
STEPS ?= 1000
chaos: $(VENV)/installed-dev ## Run the long chaos tests; SEED and STEPS choose the run
	TRIMTAB_CHAOS_SEED=$(SEED) TRIMTAB_CHAOS_STEPS=$(STEPS) \
		$(BIN)/pytest tests/controller/test_chaos.py tests/controller/test_chaos_releases.py \
		tests/controller/following/test_chaos_helm.py

MODEL_STEPS ?= 100000
model: $(VENV)/installed-dev ## Run the controller's model test in memory; SEED and MODEL_STEPS choose the run
	TRIMTAB_MODEL_SEED=$(SEED) TRIMTAB_MODEL_STEPS=$(MODEL_STEPS) $(BIN)/pytest tests/controller/test_model.py

bench: $(VENV)/installed-dev ## Measure beside the peers, into docs/performance.md; ARGS goes to the benchmarks
	$(BIN)/python -m bench $(or $(ARGS),--write)

lint: $(VENV)/installed-dev ## Check style, types and import layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/installed-dev ## Format the code
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

generate: $(VENV)/installed ## Write deploy/install.yaml from the chart
	$(BIN)/python deploy/generate.py

pins: ## Pin the newest versions of all dependencies in constraints.txt
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip install --quiet '.[sandbox,dev]'
	{ echo '# The tested versions. Written by `make pins`.'; build/pins/bin/pip freeze --exclude trimtab; } >constraints.txt

$(BIN)/pip:
	$(if $(PYTHON),,$(error Python 3.11 or newer was not found. Name it: make PYTHON=/path/to/python))
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: EXTRAS = sandbox
$(VENV)/installed-dev: EXTRAS = sandbox,dev
$(VENV)/installed $(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[$(EXTRAS)]'
	@touch $(VENV)/installed $@
