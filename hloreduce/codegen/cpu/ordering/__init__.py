"""Putting lists of integers in order, for the walks that sort and select."""
