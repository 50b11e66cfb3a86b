# Both targets start from Python 3.11 to 3.13, pip and make.
PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test test-colab

demo: .venv/installed
	$(BIN)/fwfm-tfx demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

# The core, installed by pip beside the versions that Colab ships. It needs Python 3.13.
test-colab:
	$(PYTHON) -m venv .venv-colab
	.venv-colab/bin/pip install --quiet . pytest pytest-xdist hypothesis tensorflow==2.20.0 \
		keras==3.13.2 numpy==2.1.3 protobuf==5.29.6 pyarrow==23.0.1 scikit-learn==1.6.1 "pandas<3"
	.venv-colab/bin/pytest -n auto --maxprocesses 4 --dist loadfile --ignore tests/pipeline

# pip cannot follow the overrides in pyproject.toml that TFX needs on older systems, so uv installs.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet "uv>=0.8"
	.venv-uv/bin/uv sync --quiet --all-extras --python .venv-uv/bin/python
	touch $@
