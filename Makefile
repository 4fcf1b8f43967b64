# Everything is installed into a virtual environment of its own, in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
BUILD_INPUTS = pyproject.toml setup.py $(wildcard isa/*.* csrc/*.py csrc/*.[ch] csrc/*/*.[ch])
C_FILES = $(wildcard csrc/*.[ch] csrc/*/*.[ch] tests/fuzz/*.c benchmarks/loops/*.c) \
	$(wildcard ipusim/_poplar/*.c ipusim/_poplar/include/*/*.*)

.PHONY: demo test lint docs fuzz bench wheel clean

demo: $(VENV)/core
	$(BIN)/ipusim run examples/codelets.cpp -e Softmax -f 'x=[1000]:random' -f 'y=[1000]' --profile
	$(BIN)/ipusim peak-flops --plot peak-flops.png

test: $(VENV)/core $(VENV)/tools
	$(BIN)/pytest -n auto

lint: $(VENV)/core $(VENV)/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)

docs: $(VENV)/core $(VENV)/tools
	$(BIN)/mkdocs build --strict

fuzz: $(VENV)/core
	$(BIN)/python -m tests.fuzz.core

bench: $(VENV)/core $(VENV)/tools
	$(BIN)/python benchmarks/compare.py

# The wheel is built from the sdist, as pip would build it. auditwheel gives it its manylinux tag.
wheel: $(VENV)/core $(VENV)/tools
	rm -rf dist
	$(BIN)/python -m build --quiet --quiet
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir dist dist/*.whl
	rm dist/*-linux_*.whl

clean:
	rm -rf $(VENV) build dist site *.egg-info ipusim/_machine/*.so

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"

$(VENV)/core: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[cxx,plot]"
	touch $@

$(VENV)/tools: pyproject.toml | $(VENV)/core
	$(BIN)/pip install --quiet --group dev
	touch $@
