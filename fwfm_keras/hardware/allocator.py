"""Makes a process reuse the memory that it frees.

Each training step and each batch of rows allocates some megabytes and frees them. By default they
go back to the system at once, and taking them again costs a page fault for every 4 KB.
"""

import ctypes
import os
import platform

# The parameters of glibc's `mallopt`.
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -2, -3, -8
_SETTINGS = {
    _TRIM_THRESHOLD: 2**28,
    _TOP_PAD: 2**26,
    _MMAP_THRESHOLD: 2**25,  # the most that glibc allows
    _ARENA_MAX: 4,  # Each arena keeps its own free memory, and by default there are 8 for a core.
}


def keep_freed_memory() -> None:
    """Call it before importing Arrow. It affects the whole process, so only the commands do.

    It does nothing without glibc, or if the user has a `MALLOC_` setting of their own.
    """
    if platform.libc_ver()[0] != "glibc" or any(name.startswith("MALLOC_") for name in os.environ):
        return
    for parameter, value in _SETTINGS.items():
        ctypes.CDLL(None).mallopt(parameter, value)
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
