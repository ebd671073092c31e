"""The command for a GPU, rehearsed on the CPU."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]

HLO = """HloModule m
%fused (p: f32[8]) -> f32[8] {
  %p = f32[8]{0} parameter(0)
  ROOT %n = f32[8]{0} negate(%p)
}
%body (state: (f32[8])) -> (f32[8]) {
  %state = (f32[8]{0}) parameter(0)
  %x = f32[8]{0} get-tuple-element(%state), index=0
  %fusion = f32[8]{0} fusion(%x, %x), kind=kLoop, calls=%fused
  ROOT %next = (f32[8]{0}) tuple(%fusion)
}
ENTRY %main (a: bf16[2,4]) -> (f32[8]) {
  %a = bf16[2,4]{1,0} parameter(0)
  %call = (f32[8]{0}, pred[3]{0}) custom-call(%a), custom_call_target="f"
  ROOT %loop = (f32[8]{0}) while(%call), body=%body
}
"""


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "tools.gpu", *arguments], cwd=ROOT, capture_output=True, text=True)


def test_kernels_are_counted_inside_loops_but_not_inside_fusions(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from tools.gpu.fusions import cost_of

    assert cost_of(HLO) == (2, (16 + 32 + 3) + (32 + 32))


def test_a_rehearsal_reports_each_case():
    done = command("speed", "--device=cpu", "--no-peers", "--suites=standard", r"--cases=^max .*\{3\}", "--megabytes=1")
    assert done.returncode == 0, done.stderr
    assert "| f32 max | 1 of 1 |" in done.stdout and "| max f32[64x3x280x81] {3} | kernel |" in done.stdout


@pytest.mark.parametrize(("argument", "message"), [("sped", "'sped' is not one of"), ("--megabytes=0", "at least 1")])
def test_a_bad_option_is_named(argument, message):
    done = command(argument)
    assert (done.returncode, message in done.stderr) == (2, True)
