"""What may be done with a body: whether it is associative or commutative, and its identity."""
