"""Helps TensorFlow to find a GPU, and says why when it cannot use one."""

import contextlib
import ctypes
import functools
import importlib.util
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import keras

from fwfm_keras.errors import GpuMemoryError, IdleGpuWarning
from fwfm_keras.kernels import ON_TENSORFLOW

if ON_TENSORFLOW:
    import tensorflow as tf

_ROOT = Path("/")
_NVIDIA, _DISPLAY_CONTROLLER = "0x10de", "0x03"  # a PCI vendor and class

# The last is all that TensorFlow says when an array does not fit on the GPU.
_OUT_OF_MEMORY = re.compile(
    "OOM when allocating|Out of memory|failed to allocate memory|Dst tensor is not initialized"
)


def load_cusolver() -> None:
    """TensorFlow 2.21 misses this one of the CUDA libraries from pip, and then skips all GPUs.

    It looks for GPUs once, when a device is first needed, so this must come before that.
    """
    if ON_TENSORFLOW and (library := _cusolver()) and _driver_loads():
        # If it does not load, `warn_if_idle` reports the GPU when training starts.
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(library))


def in_use() -> bool:
    """Whether TensorFlow is the back end, and puts new variables on a GPU."""
    return ON_TENSORFLOW and bool(tf.config.get_visible_devices("GPU"))


def describe_devices(model: keras.Model) -> str:
    """Where a model trains, such as `the CPU` or `GPU 0 (Tesla T4)`."""
    places = [weight.value.device for weight in model.trainable_weights]
    if model.distribute_strategy.num_replicas_in_sync > 1:
        places = model.distribute_strategy.extended.worker_devices
    specs = map(tf.DeviceSpec.from_string, places)
    numbers = sorted({spec.device_index for spec in specs if spec.device_type == "GPU"})
    return ", ".join(f"GPU {number}{_model_name(number)}" for number in numbers) or "the CPU"


@functools.cache
def warn_if_idle() -> None:
    """Warns, once in a process, of a GPU that TensorFlow cannot see and that nobody has hidden."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not (is_hidden or tf.config.list_physical_devices("GPU")) and (advice := _advice()):
        problem = "This machine has an NVIDIA GPU that TensorFlow cannot see, so the CPU is used."
        warnings.warn(f"{problem} {advice}", IdleGpuWarning, stacklevel=2)


@contextlib.contextmanager
def explaining_memory() -> Iterator[None]:
    """Turns TensorFlow's several errors for a full GPU into one that says what to change."""
    try:
        yield
    except Exception as error:
        if not (in_use() and _OUT_OF_MEMORY.search(str(error))):
            raise
        raise GpuMemoryError(
            "The GPU ran out of memory. It must hold the embedding tables, the optimiser's state "
            "and one batch. Lower `batch_size` or `embedding_dim`, or shrink the vocabularies with "
            "`min_count` or `max_size`. `nvidia-smi` shows whether another program holds the "
            "memory, and CUDA_VISIBLE_DEVICES=-1 trains on the CPU. In a notebook, restart the "
            "kernel first: TensorFlow may crash after this error."
        ) from error


def _model_name(number: int) -> str:
    visible = tf.config.get_visible_devices("GPU")
    if len(visible) != len(tf.config.list_logical_devices("GPU")):  # split into virtual devices
        return ""
    name = tf.config.experimental.get_device_details(visible[number]).get("device_name")
    return f" ({name})" if name else ""


def _advice() -> str | None:
    """What stands between TensorFlow and the machine's GPU, or None if there is no GPU."""
    # WSL has no device file for each GPU, but it has NVIDIA's driver only if there is one.
    if not (any(_ROOT.glob("dev/nvidia[0-9]*")) or any(_ROOT.glob("usr/lib/wsl/lib/libcuda.so*"))):
        if not any(map(_is_nvidia_gpu, _ROOT.glob("sys/bus/pci/devices/*"))):
            return None
        return "Install NVIDIA's driver. If this is a container, start it with `--gpus all`."
    if not _driver_loads():
        return (
            "Add the folder of the driver's libcuda.so.1 to LD_LIBRARY_PATH. On GKE it is "
            "/usr/local/nvidia/lib64."
        )
    if not _cusolver():
        return "Install CUDA's libraries: in the project's folder, `pip install \".[gpu]\"`."
    return (
        "Import fwfm_keras before anything else uses TensorFlow. If that does not help, run "
        '`pip install ".[gpu]"` in the project\'s folder, and check that `nvidia-smi` shows a '
        "driver for CUDA 12 or later."
    )


def _is_nvidia_gpu(device: Path) -> bool:
    vendor, kind = ((device / name).read_text() for name in ("vendor", "class"))
    return vendor.startswith(_NVIDIA) and kind.startswith(_DISPLAY_CONTROLLER)


def _driver_loads() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _cusolver() -> Path | None:
    package = importlib.util.find_spec("nvidia")
    folders = (package and package.submodule_search_locations) or []
    paths = (Path(folder, "cusolver/lib/libcusolver.so.11") for folder in folders)
    return next(filter(Path.exists, paths), None)
