"""What `tf.keras` means is settled once in a process, so each test here starts its own."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("tensorflow_recommenders"), reason="needs the extra `recommenders`"
)


def python(*arguments):
    environment = {key: value for key, value in os.environ.items() if key != "TF_USE_LEGACY_KERAS"}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_retrieval_and_training():
    process = python("-m", "pytest", "-q", Path(__file__).with_name("recommenders_checks.py"))
    assert process.returncode == 0, process.stdout


def test_a_wrong_import_order_says_what_to_do():
    process = python(
        "-c", "import tensorflow as tf; tf.keras.Model; import fwfm_keras.serving.recommenders"
    )
    assert "TF_USE_LEGACY_KERAS=1 before Python starts" in process.stderr.splitlines()[-1]
