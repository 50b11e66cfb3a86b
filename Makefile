# All targets start from Python 3.11 to 3.13, pip and make.
PYTHON ?= python3
BIN = .venv/bin
UV = .venv-uv/bin/uv
PYTEST = pytest -n auto --maxprocesses 4 --dist loadfile
# uv takes a Python from the PATH or from pyenv, or else downloads it.
new_environment = rm -rf $(1) && PYENV_VERSION=$(2) $(UV) venv --quiet --seed --python $(2) $(1)

.PHONY: demo reference test test-source test-install test-oldest test-colab

demo: .venv/installed
	$(BIN)/fwfm-tfx demo

reference: .venv/installed
	$(BIN)/python docs/make_reference.py

# Installing uses one core and waits for downloads, so it runs beside the other checks.
test: $(UV)
	$(MAKE) --jobs 2 test-install test-source

test-source: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/$(PYTEST)

# The built wheel on the newest supported Python, with whatever versions pip picks today.
test-install: $(UV)
	$(call new_environment,.venv-install,3.13)
	.venv-install/bin/pip wheel --quiet --no-deps --wheel-dir .venv-install/dist .
	.venv-install/bin/pip install --quiet --no-compile .venv-install/dist/*.whl
	.venv-install/bin/python -I tests/installed.py

# The core on the oldest Python, with the lowest version of each library that pyproject.toml allows.
test-oldest: $(UV)
	$(call new_environment,.venv-oldest,3.11)
	$(UV) pip install --quiet --python .venv-oldest --resolution lowest-direct --editable ".[client,tensorboard]"
	$(UV) pip install --quiet --python .venv-oldest pytest pytest-xdist hypothesis scikit-learn
	.venv-oldest/bin/$(PYTEST) --ignore tests/pipeline

# The core, installed by pip beside the versions that Colab ships.
test-colab: $(UV)
	$(call new_environment,.venv-colab,3.13)
	.venv-colab/bin/pip install --quiet . pytest pytest-xdist hypothesis tensorflow==2.20.0 \
		keras==3.13.2 numpy==2.1.3 protobuf==5.29.6 pyarrow==23.0.1 scikit-learn==1.6.1 "pandas<3"
	.venv-colab/bin/$(PYTEST) --ignore tests/pipeline

$(UV):
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet "uv>=0.8"

# pip cannot follow the overrides in pyproject.toml that TFX needs on older systems, so uv installs.
.venv/installed: pyproject.toml | $(UV)
	$(UV) sync --quiet --all-extras --no-extra gpu --python "$$(command -v $(PYTHON))"
	touch $@
