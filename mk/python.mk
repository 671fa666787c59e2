.PHONY: test-python

# A virtual environment that has build, ruff, mypy and pytest; and snakemake and dask, or their tests are skipped.
VENV ?= .venv

# The tests use the wheel, installed in that environment, and not the source.
test-python: build
	$(VENV)/bin/ruff check --no-cache --config python/pyproject.toml python examples/dask examples/training
	$(VENV)/bin/ruff format --no-cache --check --config python/pyproject.toml python examples/dask examples/training
	rm -rf dist/python
	$(VENV)/bin/python -m build --wheel --outdir dist/python python
	$(VENV)/bin/pip uninstall --quiet --yes tasktier
	$(VENV)/bin/pip install --quiet dist/python/*.whl
	$(VENV)/bin/mypy --cache-dir /dev/null --config-file python/pyproject.toml python/src examples/dask --allow-untyped-calls
	$(VENV)/bin/pytest -p no:cacheprovider -rs python/tests
