import os
import subprocess
import sys

import pytest

from fwfm_cli import console


def test_help_imports_no_tensorflow():
    code = "import sys; sys.modules.update(tensorflow=None, keras=None)\n"
    code += "from fwfm_cli.main import main; main()"
    shown = subprocess.check_output([sys.executable, "-c", code, "--help"], text=True)
    assert "predict" in shown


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
