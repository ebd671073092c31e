"""The stages of each kind of `hloreduce.reduce`."""
