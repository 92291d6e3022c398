PYTHON ?= python3
BIN := .venv/bin
UV := .venv/tools/bin/uv
INSTALL := $(UV) pip install --quiet --compile-bytecode --python .venv --constraint constraints.txt

.PHONY: demo test check bench broker constraints

demo: .venv/.installed
	$(BIN)/marginstream demo --report demo.html

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadgroup

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# DATA is a directory with real data in streams/ and tables/. Without it, only generated data is used.
# ONLY lists the benchmarks to run. The default is all of them.
bench: .venv/.dev
	$(INSTALL) --group bench
	$(BIN)/python -m benchmarks $(ONLY) $(if $(DATA),--data $(DATA))

broker: .venv/.installed
	$(BIN)/python -m tests.support.broker

constraints: $(UV)
	$(UV) pip compile --quiet --upgrade --universal --all-extras --group dev \
		--no-header --no-annotate pyproject.toml -o constraints.txt

# uv finds the Python version that .python-version specifies, or downloads it.
$(UV):
	$(PYTHON) -m venv .venv/tools
	.venv/tools/bin/pip install --quiet uv
	$(UV) venv --quiet --allow-existing .venv

.venv/.installed: pyproject.toml constraints.txt | $(UV)
	$(INSTALL) --editable .
	touch $@

.venv/.dev: .venv/.installed
	$(INSTALL) --editable '.[avro,confluent]' --group dev
	touch $@
