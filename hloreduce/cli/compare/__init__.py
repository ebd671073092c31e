"""`hloreduce-run --compare`: two back ends on one program, the op on which they part, and a reproducer."""
