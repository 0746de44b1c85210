PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --disable-pip-version-check --quiet --constraint requirements.lock --editable

.PHONY: install demo test test-clients test-models test-deploy test-versions test-wheel fuzz soak lint bench lock

install: .venv/.dev

demo: .venv/.product
	@$(BIN)/sqlweir demo

test: .venv/.dev
	$(BIN)/pytest $(ARGS)

test-clients: .venv/.dev
	tests/clients/install-system-clients
	$(BIN)/pytest -m system_client tests/clients $(ARGS)

# In an environment of its own, since torch is large.
test-models: .venv/models/.installed
	.venv/models/bin/pytest tests/models/test_*.py $(ARGS)

test-deploy: .venv/.dev
	$(BIN)/pytest -m deploy_tool tests/deploy $(ARGS)

# The suites that meet the database, on the other versions that it may have.
test-versions: .venv/.dev
	for version in 8.0 9; do \
		SQLWEIR_MYSQL_VERSION=$$version $(BIN)/pytest tests/serve tests/proof tests/operations $(ARGS) || exit; \
	done

# The built package, on another build of Python. It and each dependency are at their newest versions.
test-wheel: .venv/.dev
	$$($(BIN)/python -c 'from sqlweir_proxy.demo.install import fetch; print(fetch("python 3.15.*"))')/python \
		-m venv --clear .venv/wheel
	.venv/wheel/bin/pip install --disable-pip-version-check --quiet '.[dev]'
	.venv/wheel/bin/pytest tests/demo/test_demo.py tests/wire tests/serve/test_upstream.py tests/policy $(ARGS)

# In an environment of its own, since atheris is not built for every Python.
fuzz: .venv/fuzz/.installed
	.venv/fuzz/bin/python -m tests.fuzz $(ARGS)

soak: .venv/.dev
	$(BIN)/python -m tests.operations.soak $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv/.dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

# Keeps the versions that still fit pyproject.toml. ARGS=--upgrade takes the newest.
lock: | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check --quiet uv
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --system-certs \
		--no-header --no-annotate --quiet --output-file requirements.lock $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("sqlweir needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml requirements.lock | $(BIN)/pip
	@echo "Installing sqlweir into .venv"
	@$(INSTALL) .
	@touch $@

.venv/.dev: pyproject.toml requirements.lock | $(BIN)/pip
	@echo "Installing sqlweir and its development tools into .venv"
	@$(INSTALL) '.[dev]'
	@touch $@ .venv/.product

.venv/models/.installed: pyproject.toml requirements.lock tests/models/requirements.txt | $(BIN)/pip
	$(PYTHON) -m venv .venv/models
	.venv/models/bin/pip install --disable-pip-version-check --quiet --constraint requirements.lock \
		--requirement tests/models/requirements.txt --editable '.[model]'
	@touch $@

.venv/fuzz/.installed: pyproject.toml requirements.lock tests/fuzz/requirements.txt | $(BIN)/pip
	$(PYTHON) -m venv .venv/fuzz
	.venv/fuzz/bin/pip install --disable-pip-version-check --quiet --constraint requirements.lock \
		--requirement tests/fuzz/requirements.txt --editable .
	@touch $@
