"""The lock of a model folder. A killed process never leaves one that a person must remove."""

import contextlib
import os
import random
import threading
import time
import uuid
from collections.abc import Iterator

from fwfm_keras.store import files

if os.name == "posix":
    import fcntl

# A claim that its owner has not renewed for this long has expired.
LEASE_SECONDS = 60.0

_CLAIM = ".lock-"


@contextlib.contextmanager
def locked(folder: str) -> Iterator[None]:
    """Waits until no other thread or process holds the folder, and holds it for the block."""
    with contextlib.ExitStack() as stack:
        if not _lock_in_kernel(folder, stack):
            stack.enter_context(_leased(folder))
        yield


def _lock_in_kernel(folder: str, stack: contextlib.ExitStack) -> bool:
    """Takes a lock that ends with its process. Returns False where the file system has none."""
    if not (path := files.local_path(folder)) or os.name != "posix":
        return False
    descriptor = os.open(path, os.O_RDONLY)
    stack.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    except OSError:
        return False
    return True


@contextlib.contextmanager
def _leased(folder: str) -> Iterator[None]:
    """Each writer puts a claim in the folder, and goes ahead only if it then sees no other.

    Of two writers, at least one sees the other, provided that a listing shows every finished write.
    """
    claim, done = os.path.join(folder, _CLAIM + uuid.uuid4().hex), threading.Event()

    def renew() -> None:
        while not done.wait(LEASE_SECONDS / 6):
            with contextlib.suppress(OSError):  # The next attempt may work.
                files.write_bytes(claim, b"")

    renewal = threading.Thread(target=renew, daemon=True)
    try:
        while not _is_only_claim(claim, folder):
            files.remove(claim)
            # Not the global generator, which training seeds alike in every process.
            time.sleep(random.SystemRandom().uniform(0, LEASE_SECONDS / 30))
        renewal.start()
        yield
    finally:
        done.set()
        if renewal.is_alive():
            renewal.join()
        with contextlib.suppress(OSError):  # A claim that stays behind expires.
            files.remove(claim)


def _is_only_claim(claim: str, folder: str) -> bool:
    files.write_bytes(claim, b"")
    now = files.info(claim).mtime_ns  # The store's clock, because machines' clocks differ.
    for other in files.children(folder):
        if other != claim and files.name(other).startswith(_CLAIM):
            if (renewed := files.info(other).mtime_ns) is None:
                continue  # Its owner has withdrawn it. If it comes back, the owner will see ours.
            if now - renewed < LEASE_SECONDS * 1e9:
                return False
            files.remove(other)
    return True
