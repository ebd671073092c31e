"""Reductions with the conventions of other libraries, for porting code and for validating against them."""

from hloreduce.compat import acl, miopen

__all__ = ["acl", "miopen"]
