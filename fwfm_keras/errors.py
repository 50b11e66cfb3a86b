"""The errors whose message is all that a user needs. The commands print them without a trace."""


class FwfmError(Exception):
    """A failure that the user can act on."""


class InputError(FwfmError, ValueError):
    """A file, configuration or argument is wrong. The message says where and what to change."""


class TrainingError(FwfmError, RuntimeError):
    """Training gave no usable model."""


class GpuMemoryError(FwfmError, MemoryError):
    """The GPU is full. TensorFlow may be unable to go on in this process."""


class IdleGpuWarning(UserWarning):
    """The machine has an NVIDIA GPU, but training runs on the CPU."""
