# Every target sets up what it needs, in a virtual environment. See docs/building.md.
#   make test PYTHON=python3.13 PYTEST_ARGS="-k priority"

ifdef PYTHON
VENV ?= .venv-$(shell $(PYTHON) -c "import sys; print('%d.%d%s' % (*sys.version_info[:2], sys.abiflags))")
else
PYTHON := python3
endif
VENV ?= .venv
VENV := $(VENV)
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install -qq
# Empty files in here record what has been installed, and when.
DONE := $(VENV)/.installed
# With the folders, so that deleting a file counts as a change.
SOURCES := $(shell find csrc src/taskmill \( -name __pycache__ -o -name '_compiled.*' \) -prune -o -print)
PEERS := threadlet hypertile fastthreadpool betapool futurist streamable quenouille pypeln

.PHONY: help demo install test test-compiled test-pure lint bench annotate sanitize clean
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

demo: install $(DONE)/group-demo ## Compare with the standard pool, on real jobs and on dispatch
	@$(BIN)/python -m bench.demo

install: $(DONE)/taskmill ## Install taskmill alone, again if a source has changed

test: test-compiled test-pure ## Run the tests on both builds

TEST_NEEDS ?= group-test libraries

test-compiled: install $(TEST_NEEDS:%=$(DONE)/%) ## Run the tests on the compiled build
	TASKMILL_PURE=0 $(BIN)/python -m pytest --build=compiled $(PYTEST_ARGS)

test-pure: install $(TEST_NEEDS:%=$(DONE)/%) ## Run the tests on the pure build
	TASKMILL_PURE=1 $(BIN)/python -m pytest --build=pure $(PYTEST_ARGS)

lint: $(DONE)/group-lint ## Run ruff, mypy and cython-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(filter %.pxd %.pyx,$(SOURCES))

BENCH_ARGS ?= dispatch

bench: install $(DONE)/group-bench $(DONE)/libraries $(DONE)/peers ## Run `python -m bench $(BENCH_ARGS)`
	$(BIN)/python -m bench $(BENCH_ARGS)

annotate: $(DONE)/group-build ## Show where the compiled core still calls into Python
	TASKMILL_ANNOTATE=1 TASKMILL_BUILD=compiled $(BIN)/python setup.py --quiet build_ext --force
	@echo "Open the pages in build/cython/src/taskmill/_core/"

sanitize: $(DONE)/group-build $(DONE)/group-test-runner ## Run tests under the sanitizers
	PYTHON="$(abspath $(BIN))/python" scripts/sanitize

clean: ## Remove the environments and everything built
	rm -rf .venv .venv-* build dist wheelhouse src/*.egg-info src/taskmill/_core/_compiled.*

$(DONE)/pip:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1"
	@mkdir -p $(DONE) && touch $@

$(DONE)/taskmill: $(DONE)/pip pyproject.toml setup.py $(SOURCES)
	@echo "Building taskmill; this takes a minute or two."
	$(INSTALL) --force-reinstall --no-deps .
	@$(BIN)/python -c "import taskmill; print('Installed the', 'compiled' if taskmill.COMPILED else 'pure', 'build.')"
	@touch $@

$(DONE)/group-%: $(DONE)/pip pyproject.toml
	$(INSTALL) --group $*
	@touch $@

# In CI a library that went missing would turn its tests into skips unnoticed, so there it is an error.
$(DONE)/libraries: $(DONE)/pip pyproject.toml
	@echo "Installing the libraries that taskmill is tested with"
	@$(INSTALL) --only-binary :all: --group libraries \
		|| { test -z "$$CI" && echo "Some libraries have no wheel here; their tests are skipped."; }
	@$(BIN)/python -c "import sys; sys.exit('t' not in sys.abiflags)" \
		|| $(INSTALL) --only-binary :all: --group gil-libraries \
		|| { test -z "$$CI" && echo "gevent or grpcio has no wheel here; their tests are skipped."; }
	@touch $@

# fastthreadpool does not declare that it needs Cython to build, hence no isolation.
$(DONE)/peers: $(DONE)/group-build
	@for peer in $(PEERS); do \
		echo "Installing $$peer, to compare with"; \
		$(INSTALL) --no-build-isolation $$peer >$(DONE)/$$peer.log 2>&1 \
			|| echo "$$peer will be shown as missing; see $(DONE)/$$peer.log"; \
	done
	@touch $@
