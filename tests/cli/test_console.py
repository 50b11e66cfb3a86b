import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from fwfm_keras.cli import console
from fwfm_keras.hardware import allocator


@pytest.mark.parametrize("command", ["fwfm", "-m fwfm_keras", "fwfm-tfx", "-m tfx_pipeline"])
def test_help_imports_no_tensorflow(command):
    start = command.split() if "-m" in command else [Path(sys.executable).with_name(command)]
    arguments = [sys.executable, "-X", "importtime", *start, "--help"]
    run = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "Commands" in run.stdout
    assert "typer" in imported
    assert not imported & {"keras", "tensorflow", "tfx"}


def test_noise_is_shown_only_after_a_crash(capfd):
    def work(error=None):
        with console.hidden_stderr():
            os.write(2, b"noise")
            if error:
                raise error

    work()
    assert capfd.readouterr().err == ""
    with pytest.raises(KeyError):
        work(KeyError())
    assert capfd.readouterr().err == "noise"


# Allocates and frees 40 MB ten times, as training steps do, and prints the page faults.
CHURN = """
import resource, runpy, sys
runpy.run_path(sys.argv[1])["keep_freed_memory"]()
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
for _ in range(10):
    len([b"x" * 2**20 for _ in range(40)])
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It tunes only glibc.")
def test_freed_memory_is_reused_unless_the_user_tunes_malloc():
    def faults(**settings):
        command = [sys.executable, "-c", CHURN, allocator.__file__]
        others = {name: value for name, value in os.environ.items() if "MALLOC_" not in name}
        return int(subprocess.check_output(command, env=others | settings))

    assert faults() < faults(MALLOC_TRIM_THRESHOLD_="131072") / 5
