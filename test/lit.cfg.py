"""Runs test/lit with the commands of the Python environment that runs lit."""

import os
import sysconfig
import tempfile
from pathlib import Path

import lit.formats

config = globals()["config"]
config.name = "irkit"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs", "unit", "numeric"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = os.environ.get("IRKIT_LIT_OUTPUT") or tempfile.mkdtemp(prefix="irkit-lit-")

config.environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
config.environment["IRKIT_CACHE_DIR"] = str(Path(config.test_exec_root, "cache"))
config.environment["IRKIT_VERIFY_EACH"] = "1"
if "PYTHONPATH" in os.environ:
    config.environment["PYTHONPATH"] = os.environ["PYTHONPATH"]
