"""`python -m hloreduce` runs a program as `python` does. Each case is run by both."""

import os
import py_compile
import subprocess
import sys
import zipapp

import pytest

import hloreduce

SURROUNDINGS = """
import sys
print(sys.argv, sys.path, sorted(globals()), sys.modules["__main__"].__dict__ is globals())
print(__name__, __doc__, __package__, globals().get("__file__"), __spec__ and __spec__.name, __builtins__)
print(getattr(__loader__, "__name__", type(__loader__).__name__), "numpy" in sys.modules)
def f(x: int): pass
print(f.__annotations__, f.__code__.co_filename)
"""
SCRIPTS = {
    "pickles at exit": """
import atexit, pickle, sys
class Mine: pass
atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Mine()))), sys.argv))
""",
    "outlived by a thread": """
import pickle, threading
class Mine: pass
threading.Thread(target=lambda: (threading.main_thread().join(), print(pickle.dumps(Mine)))).start()
""",
    "changes directory": "import os\nos.chdir(os.sep)\nprint(len(open(__file__).read()))",
    "fails": "def f():\n    raise ValueError('no') from KeyError(1)\nf()",
    "cannot import": "import nothing_of_this_name",
    "has a syntax error": "print(1)\nx = = 2\n",
    "has its own hook": "import sys, traceback\nsys.excepthook = lambda *e: print(traceback.format_tb(e[2]))\n1 / 0",
    "exits with a number": "raise SystemExit(7)",
    "exits with words": "raise SystemExit('no')",
    "is interrupted": """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.raise_signal(signal.SIGINT)
""",
    "is in Latin-1": "# coding: latin-1\nprint(ord('\xe9'))",
    "reads stdin": "print(input())",
    "spawns": """
import multiprocessing
def name(_): return __name__
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(name, [0]))
""",
}


def run(*arguments, cwd, stdin=""):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, input=stdin, cwd=cwd, env=environment, capture_output=True, text=True, timeout=300)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_behaves_alike(name, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPTS[name], encoding="latin-1")
    ours, theirs = (run(*start, "script.py", cwd=tmp_path, stdin="typed") for start in (["-m", "hloreduce"], []))
    assert ours == theirs != (0, "", "")


@pytest.mark.parametrize("flags", [[], ["-P"]])
@pytest.mark.parametrize(
    "program", ["./app/__main__.py", "link.py", "bare.pyc", "app", "app.pyz", "-m app", "-mapp", "-c", "-", "-m absent"]
)
def test_each_way_to_name_a_program(program, flags, tmp_path):
    script = tmp_path / "app" / "__main__.py"
    script.parent.mkdir()
    script.write_text(SURROUNDINGS)
    (tmp_path / "link.py").symlink_to(script)
    py_compile.compile(script, tmp_path / "bare.pyc")
    zipapp.create_archive(script.parent)
    arguments = [*program.split(), *[SURROUNDINGS] * (program == "-c"), "--exact", "--", "-m", ""]
    ours, theirs = (
        run(*flags, *start, *arguments, cwd=tmp_path, stdin=SURROUNDINGS) for start in (["-m", "hloreduce"], [])
    )
    assert ours == theirs != (0, "", "")


def test_version(tmp_path):
    assert run("-m", "hloreduce", "--version", cwd=tmp_path) == (0, f"hloreduce {hloreduce.__version__}\n", "")
