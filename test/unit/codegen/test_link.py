"""Loading machine code: in few mappings, for each CPU and format, and whatever interrupts it."""

import ctypes
import itertools
import signal
import struct
import sys
import threading
from pathlib import Path

import pytest

from hloreduce.codegen.cpu import Cpu, link, machine
from hloreduce.codegen.cpu.link_elf import ElfObject

pytestmark = pytest.mark.cpu

# A constant, a table of addresses, a variable, a function of the C library and one that is imported.
TEXT = """
@count = global i64 0
@table = constant [1 x ptr] [ptr @third]
declare double @fmod(double, double)
declare double @given(double)
define double @third(double %x) {
  %y = fdiv double %x, 3.0
  ret double %y
}
define double @f(double %x) {
  %before = atomicrmw add ptr @count, i64 1 monotonic
  %calls = sitofp i64 %before to double
  %function = load volatile ptr, ptr @table
  %a = call double %function(double %x)
  %b = call double @fmod(double %a, double 7.0)
  %c = call double @given(double %b)
  %d = fadd double %c, %calls
  ret double %d
}"""
UNARY = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
NEGATE = UNARY(lambda x: -x)
IMPORTS = {"given": ctypes.cast(NEGATE, ctypes.c_void_p).value}


@pytest.mark.parametrize("linker", [link.link, link._link_by_llvm])
def test_linked_code_finds_all_that_it_refers_to(linker):
    f = UNARY(linker(machine.object_file(TEXT, Cpu.host()), ["f"], IMPORTS)["f"])
    assert [f(30), f(30)] == [-3, -2]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits the mappings")
def test_objects_share_their_mappings(monkeypatch):
    monkeypatch.setattr(link, "_ARENA", link._Arena())
    monkeypatch.setattr(link, "_ARENA_BYTES", 2 << 20)
    code, maps = machine.object_file(TEXT, Cpu.host()), Path("/proc/self/maps")
    before = maps.read_text().count("\n")
    addresses = [link.link(code, ["f"], IMPORTS)["f"] for _ in range(600)]
    assert maps.read_text().count("\n") - before < 30
    assert {UNARY(address)(30) for address in addresses} == {-3}


def test_aarch64_instructions_reach_their_targets():
    text = """@v = internal global [9 x i64] zeroinitializer
        @w = external global i64
        declare void @g(ptr, ptr, i64)
        define void @f() nounwind {
          %x = load volatile i64, ptr getelementptr (i64, ptr @v, i64 8)
          call void @g(ptr @v, ptr @w, i64 %x)
          ret void
        }"""
    elf, base, outside = ElfObject(machine.object_file(text, Cpu("aarch64-linux-gnu", ""))), 0x7F0000000FC0, 0x123400
    symbols = elf.relocate(base, base + 0x1234500, lambda name: outside + ord(name))

    def word(address, layout="<I"):
        return struct.unpack_from(layout, elf.constant, address - base)[0]

    def signed(value, bits):
        return value - (value >> bits - 1 << bits)

    registers, loaded = {}, []
    for place in itertools.count(symbols["f"], 4):
        op = word(place)
        to, source, immediate = op & 31, op >> 5 & 31, op >> 10 & 0xFFF
        if op & 0x9F000000 == 0x90000000:  # adrp
            registers[to] = (place >> 12) + signed((op >> 5 & 0x7FFFF) << 2 | op >> 29 & 3, 21) << 12
        elif op >> 22 == 0x244 and source in registers:  # add
            registers[to] = registers[source] + immediate
        elif op >> 22 == 0x3E5 and source in registers:  # ldr
            loaded.append(registers[source] + 8 * immediate)
        elif op >> 26 == 0x25:  # bl
            stub = place + 4 * signed(op & 0x3FFFFFF, 26)
            break
    slot, element = sorted(loaded)
    assert (registers[0], element, word(slot, "<Q")) == (symbols["v"], symbols["v"] + 64, outside + ord("w"))
    assert (word(stub), word(stub + 4), word(stub + 8, "<Q")) == (0x58000050, 0xD61F0200, outside + ord("g"))


def test_ctrl_c_at_any_call_leaves_nothing_broken():
    def load(number):
        text = f"define i64 @handler() {{ ret i64 {number} }}"
        return ctypes.CFUNCTYPE(ctypes.c_int64)(machine.load(lambda: text, Cpu.host(), f"interrupted{number}"))()

    load(-1)
    for number in itertools.count(0, 5):
        events = itertools.count()
        try:
            sys.setprofile(lambda *_, n=number, seen=events: next(seen) == n and signal.raise_signal(signal.SIGINT))
            load(number)
            sys.setprofile(None)
            break
        except KeyboardInterrupt:
            sys.setprofile(None)
        found = []
        other = threading.Thread(target=lambda n=number, to=found: to.append(load(n)), daemon=True)
        other.start()
        other.join(20)
        assert found == [number] and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert number > 100 and next(events) <= number + 1  # the last run was too short to be interrupted


def test_a_jaxlib_that_rejects_our_version_gives_one_warning_and_then_xla(fresh_python):
    script = """
        import warnings
        from hloreduce.codegen.cpu.entry import xla
        xla.API_VERSION = 0, 0
        import hloreduce, jax, numpy as np
        x = np.ones(5000, np.float32)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            print(hloreduce.jit(lambda x: x.sum())(x), hloreduce.reduce(jax.numpy.asarray(x), "sum"))
            with hloreduce.enable():
                print(jax.jit(lambda x: (2 * x).sum())(x))
        print(["rejects our kernels" in str(each.message) for each in caught])"""
    assert fresh_python(script).split() == ["5000.0", "5000.0", "10000.0", "[True]"]
