import os
import subprocess
import sys
from pathlib import Path

import pytest

from fwfm_keras.cli import console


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
