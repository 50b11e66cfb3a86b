# All targets start from Python, pip and make.
PYTHON ?= python3
# TFX has no build for Python 3.14. Before glibc 2.39, it installs only on 3.11.
TFX_PYTHON ?= $(shell getconf GNU_LIBC_VERSION | awk '{ print ($$2 >= 2.39 ? "3.13" : "3.11") }')
CORE_PYTHON = $(shell cat .python-version)
BIN = .venv/bin
UV = .venv-uv/bin/uv
PYTEST = pytest -n auto --maxprocesses 4 --dist loadfile
# uv takes a Python from the PATH or from pyenv, or else downloads it.
new_environment = rm -rf $(1) && PYENV_VERSION=$(2) $(UV) venv --quiet --seed --python $(2) $(1)

.PHONY: demo reference test test-core test-pipeline test-install test-oldest test-colab

demo: .venv-tfx/installed
	.venv-tfx/bin/fwfm-tfx demo

reference: .venv/installed
	$(BIN)/python docs/make_reference.py

# Installing uses one core and waits for downloads, so it runs beside the other checks.
test: $(UV)
	$(MAKE) --jobs 2 test-core test-pipeline test-install

test-core: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/$(PYTEST) --ignore tests/pipeline

# The tests that need TFX, and one that needs its older TensorFlow.
test-pipeline: .venv-tfx/installed
	.venv-tfx/bin/pytest tests/pipeline tests/stored tests/notebooks tests/models/test_click_model.py \
		-k "pipeline or ynnpack"

# The built wheel alone, with the newest version of each library that it allows.
test-install: $(UV)
	$(call new_environment,.venv-install,$(CORE_PYTHON))
	$(UV) build --quiet --wheel --python .venv-install --out-dir .venv-install/dist
	$(UV) pip install --quiet --no-config --python .venv-install .venv-install/dist/*.whl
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

.venv/installed: pyproject.toml .python-version | $(UV)
	$(call new_environment,.venv,$(CORE_PYTHON))
	$(UV) pip install --quiet --python .venv --editable ".[client,recommenders,tensorboard]" --group dev
	touch $@

# pip cannot follow the overrides in pyproject.toml that TFX needs on older systems, so uv installs.
.venv-tfx/installed: pyproject.toml | $(UV)
	$(call new_environment,.venv-tfx,$(TFX_PYTHON))
	$(UV) pip install --quiet --python .venv-tfx --editable ".[tfx,kubeflow]" --group test
	touch $@
