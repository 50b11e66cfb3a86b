import sys
import warnings
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras.hardware import gpu
from tests import forked
from tests.models.test_presets import rows, small

no_gpu = pytest.mark.skipif(gpu.in_use(), reason="needs a machine without a GPU")
CARD = {"sys/bus/pci/devices/0/vendor": "0x10de\n", "sys/bus/pci/devices/0/class": "0x030200\n"}


@no_gpu
def test_training_passes_on_the_two_device_stand_in():
    forked.run(Path(__file__).with_name("stand_in.py"))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sets up a machine's files, whether its driver loads, and whether the extra is installed."""

    def set_up(files, driver=False, extra=False):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(gpu, "_ROOT", tmp_path)
        monkeypatch.setattr(gpu, "_driver_loads", lambda: driver)
        monkeypatch.setattr(gpu, "_cusolver", lambda: extra)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        gpu.warn_if_idle.cache_clear()

    return set_up


def fit(**options):
    model = small("LR")
    model.compile("sgd", "binary_crossentropy", run_eagerly=True)
    model.fit(*rows(4), **{"verbose": 0, **options})


@no_gpu
@pytest.mark.parametrize(
    ("files", "state", "advice"),
    [
        (CARD, {}, "Install NVIDIA's driver"),
        ({"dev/nvidia3": ""}, {}, "LD_LIBRARY_PATH"),
        ({"dev/nvidia0": ""}, {"driver": True}, r'pip install ".\[gpu\]"'),
        ({"usr/lib/wsl/lib/libcuda.so.1": ""}, {"driver": True}, "Install CUDA's libraries"),
        ({"dev/nvidia0": ""}, {"driver": True, "extra": True}, "Import fwfm_keras before"),
    ],
)
def test_an_idle_gpu_is_reported_once_with_its_remedy(machine, files, state, advice):
    machine(files, **state)
    with pytest.warns(fk.IdleGpuWarning, match=advice) as caught:
        fit(), fit()
    assert [each.category for each in caught].count(fk.IdleGpuWarning) == 1


@pytest.mark.parametrize(
    ("files", "visible"),
    [
        ({}, None),
        ({"dev/nvidiactl": ""}, None),
        (CARD | {"sys/bus/pci/devices/0/class": "0x020000\n"}, None),  # a network card
        ({"dev/nvidia0": ""}, "-1"),
        ({"dev/nvidia0": ""}, ""),
    ],
)
def test_no_gpu_or_a_hidden_one_is_not_reported(machine, monkeypatch, files, visible):
    machine(files, driver=True)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with warnings.catch_warnings():
        warnings.simplefilter("error", fk.IdleGpuWarning)
        fit()


@no_gpu
def test_fit_names_its_device_unless_it_is_silent(capsys):
    fit()
    assert capsys.readouterr().out == ""
    fit(verbose=2)
    assert capsys.readouterr().out.startswith("Training on the CPU.\n")


def test_cusolver_is_loaded_from_the_extra_where_there_is_a_driver(tmp_path, monkeypatch):
    library, loaded = tmp_path / "nvidia/cusolver/lib/libcusolver.so.11", []
    library.parent.mkdir(parents=True)
    library.touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "nvidia", raising=False)
    monkeypatch.setattr(gpu.ctypes, "CDLL", loaded.append)
    gpu.load_cusolver()
    assert loaded == ["libcuda.so.1", str(library)]


def failing(kind, message):
    def fail(batch, logs):
        raise kind(None, None, message)

    return {"callbacks": [keras.callbacks.LambdaCallback(on_train_batch_end=fail)]}


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (tf.errors.ResourceExhaustedError, "OOM when allocating tensor with shape[512,1024]"),
        (tf.errors.ResourceExhaustedError, "Out of memory while trying to allocate 1.96GiB."),
        (tf.errors.InternalError, "Failed copying input tensor: Dst tensor is not initialized."),
    ],
)
def test_a_full_gpu_is_explained(kind, message, monkeypatch):
    monkeypatch.setattr(gpu, "in_use", lambda: True)
    with pytest.raises(fk.GpuMemoryError, match="Lower `batch_size`") as caught:
        fit(**failing(kind, message))
    assert isinstance(caught.value.__cause__, kind)


def test_a_full_disk_is_not_blamed_on_the_gpu(monkeypatch):
    monkeypatch.setattr(gpu, "in_use", lambda: True)
    with pytest.raises(tf.errors.ResourceExhaustedError):
        fit(**failing(tf.errors.ResourceExhaustedError, "No space left on device"))


def test_an_export_scores_alike_on_the_path_for_a_gpu(tmp_path, monkeypatch):
    log, encoder = fk.data.generate_clicks(9000), fk.FieldEncoder(fk.data.click_fields())
    encoder.adapt(log)
    served = fk.serving.load(fk.export(fk.models.FwFM(encoder.layout), encoder, tmp_path))
    expected = served.predict(log)
    monkeypatch.setattr(gpu, "in_use", lambda: True)
    np.testing.assert_allclose(served.predict(log), expected, atol=1e-6)
