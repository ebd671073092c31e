"""Passes that bring any module to the few spellings that the others know."""
