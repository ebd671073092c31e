"""Builders for arrays that lie anywhere in memory. They make forms alone, so what they build needs no pass.

Each takes a builder, the sizes of a box, its options, and then arrays that run along every axis of that box.
"""
