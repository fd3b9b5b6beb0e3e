PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
OLDEST_TORCH := .venv-torch24
DEMO := build/demo
MARKS ?= not slow

.PHONY: demo test test-all test-oldest-torch test-gpu clean

# Lint a faulty project, show and apply the fix, then generate. It needs no torch.
demo: $(VENV)/.base
	rm -rf $(DEMO) && mkdir -p build && cp -R examples/faulty $(DEMO)
	cd $(DEMO) && { $(BIN)/opgen lint; test $$? -eq 1; }
	cd $(DEMO) && { $(BIN)/opgen lint --diff; test $$? -le 1; }
	cd $(DEMO) && $(BIN)/opgen lint --fix && $(BIN)/opgen generate && $(BIN)/opgen variants

test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m compileall -q opgen  # Once, even under PYTHONDONTWRITEBYTECODE.
	$(BIN)/pytest -n auto --dist loadgroup -m "$(MARKS)"
	$(BIN)/opgen generate --check
	$(BIN)/opgen lint --strict

test-all:
	$(MAKE) test MARKS=

test-oldest-torch:
ifeq ($(shell command -v micromamba),)
	@echo "skipped: the tests under torch 2.4.1 need micromamba"
else
	$(MAKE) $(OLDEST_TORCH)/.test
	$(OLDEST_TORCH)/bin/python -m pytest -n auto --dist loadgroup -m "torch$(if $(MARKS), and $(MARKS))" $(TESTS)
endif

test-gpu: $(VENV)/.dev
	$(BIN)/pytest -m gpu -rs

$(VENV)/.base: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m pip install --quiet --no-deps triton==3.9.0  # torch pins another release.
	touch $@

$(OLDEST_TORCH)/.test: pyproject.toml
	test -x $(OLDEST_TORCH)/bin/python || micromamba create --yes --quiet \
		-p $(abspath $(OLDEST_TORCH)) -c conda-forge python=3.11 'pytorch=2.4.1=cpu*' pip
	$(OLDEST_TORCH)/bin/python -m pip install --quiet --editable '.[test]'
	touch $@

clean:
	rm -rf build $(VENV) $(OLDEST_TORCH)
