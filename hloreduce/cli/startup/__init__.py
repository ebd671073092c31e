"""The folder that `python -m hloreduce` puts on the path of the Python processes that a program starts."""
