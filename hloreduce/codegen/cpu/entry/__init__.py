"""The ways into a plan. Each calls the same `run(buffers, sizes, scratch, pool)`."""
