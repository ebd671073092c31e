"""Moving the ops around a reduction into it."""
