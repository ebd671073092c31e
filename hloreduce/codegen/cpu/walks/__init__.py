"""The ways to walk a form, each in a folder. `walk.py` says what one must offer, and `table.py` lists them."""
