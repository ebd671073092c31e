"""Plans: `model.py` says what one is, `build.py` makes one of a program, and `emit.py` writes its `run`."""
