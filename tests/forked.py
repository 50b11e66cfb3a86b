"""Runs a script in a process that has imported the package already, which saves seconds.

That process has its own hash seed, and TensorFlow has not yet set up its devices in it.
"""

import gc
import multiprocessing
import os
import runpy
import sys

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["fwfm_keras", "fwfm_keras.runs.run"])


def start(script, *arguments, **variables):
    """Starts `python script arguments`, with more environment variables."""
    process = _CONTEXT.Process(target=_main, args=(list(map(str, (script, *arguments))), variables))
    process.start()
    return process


def run(script, *arguments, **variables):
    process = start(script, *arguments, **variables)
    process.join()
    assert process.exitcode == 0


def _main(command, variables):
    gc.freeze()
    os.environ.update(variables)
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")
