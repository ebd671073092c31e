"""How lit runs the tests of this project."""

# ruff: noqa: F821 - lit defines `config`
import os
import shlex
import shutil
import sys

import lit.formats

root = os.path.dirname(os.path.abspath(__file__))

config.name = "split"
config.test_format = lit.formats.ShTest(execute_external=False)
config.suffixes = [".mlir"]
config.excludes = [".venv", "build"]
config.test_source_root = root
config.test_exec_root = os.path.join(root, "build")

# hloreduce's commands are installed beside the interpreter that runs lit.
config.environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), config.environment["PATH"]])
config.environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
config.environment["HLOREDUCE_CACHE"] = ""  # so that the tests write nothing outside build/

plugin = shlex.quote("--load-pass-plugin=" + os.path.join(root, "split.py"))
config.substitutions += [
    (r"\bFileCheck\b", "filecheck"),
    ("%opt", f"hloreduce-opt {plugin}"),
    ("%run", f"hloreduce-run {plugin}"),
]
if shutil.which("cc"):
    config.available_features.add("cc")
