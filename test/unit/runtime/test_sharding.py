"""Reductions across devices and hosts. JAX fixes its devices when it starts, so these run in processes of their own."""

import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

pytestmark = pytest.mark.cpu


def test_on_eight_devices(fresh_python):
    script = """
        import contextlib, sys, pytest
        with contextlib.redirect_stdout(sys.stderr):
            sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", sys.argv[1]]))
    """
    fresh_python(script, Path(__file__).with_name("on_eight_devices.py"), JAX_NUM_CPU_DEVICES="8", JAX_PLATFORMS="cpu")


def test_two_processes_reduce_one_array(fresh_python):
    script = """
        import sys, jax, numpy as np, hloreduce
        address, process = sys.argv[1], int(sys.argv[2])
        jax.distributed.initialize(
            address, 2, process, coordinator_bind_address=address, cluster_detection_method="deactivate"
        )
        rows = jax.NamedSharding(jax.make_mesh((4,), ("x",)), jax.P("x"))
        own = np.float32([[1e30, 1, 2, 3], [-1e30, 4, 3e30, -3e30]][process])
        x = jax.make_array_from_process_local_data(rows, own)
        print(hloreduce.reduce(x, "sum", exact=True), hloreduce.reduce(x, "argmax"), hloreduce.jit(jax.numpy.argmin)(x))
    """
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with ThreadPoolExecutor(2) as pool:
        environment = {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
        outputs = pool.map(lambda process: fresh_python(script, address, process, **environment), range(2))
        assert [output.splitlines()[-1] for output in outputs] == ["10.0 6 7"] * 2
