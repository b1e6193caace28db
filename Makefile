PYTHON ?= python3
BIN := .venv/bin
# uv trusts the same certificate authorities as the rest of the machine.
INSTALL := UV_SYSTEM_CERTS=true $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -c constraints.txt

.PHONY: install demo up down test lint benchmark

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt uv
	$(INSTALL) -e '.[workers,s3]' --group dev
	touch $@

demo up down: install
	$(BIN)/exploration $@

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	$(INSTALL) --group benchmark
	$(BIN)/python -m benchmarks
