"""How lit runs the `.mlir` and `.test` files under test/ and examples/."""

# ruff: noqa: F821 - lit defines `config`
import os
import shlex
import shutil
import sys

import lit.formats

root = os.path.dirname(os.path.abspath(__file__))

config.name = "hloreduce"
config.test_format = lit.formats.ShTest(execute_external=False)
config.suffixes = [".mlir", ".test"]
config.excludes = [".venv", "venv", "build", "Inputs", "unit"]
config.test_source_root = root
config.test_exec_root = os.path.join(root, "build", "lit")

# The commands under test are installed beside the interpreter, whether or not its environment is activated.
config.environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), config.environment["PATH"]])
for name in ("PYTHONPATH", "XLA_FLAGS", "JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES"):
    if name in os.environ:
        config.environment[name] = os.environ[name]
config.environment["HLOREDUCE_CACHE"] = ""
config.environment["HLOREDUCE_VERIFY_PLACEMENT"] = "1"

if shutil.which("cc"):
    config.available_features.add("cc")

config.substitutions += [(r"\bFileCheck\b", "filecheck"), ("%python", shlex.quote(sys.executable))]
