"""All that a GPU is needed for: `python -m tools.gpu`."""
