"""Every rule that leaves work to XLA. `table.py` lists them, and `reasons.py` has their grades and their words."""
