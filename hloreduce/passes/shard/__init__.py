"""Cutting a reduction into the programs of several devices."""
