"""tools/corpus.py tells passing files from failing ones, by each of its three rules."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]

CHECKED = """func.func @main() {{
  %x = stablehlo.constant dense<1> : tensor<i32>
  check.expect_eq_const %x, dense<{}> : tensor<i32>
  return
}}"""
PRINTED = """// RUN: iree-run-mlir -iree-hal-target-backends=vmla %s -input-value="i32=1" | IreeFileCheck %s
func @f(%x: tensor<i32>) -> tensor<i32> {{
  return %x : tensor<i32>
}}
// CHECK: i32={}
"""
# XLA leaves the init out of a sum of one element, so it agrees with hloreduce only when the init is zero.
DYNAMIC = """func.func @main(%size: tensor<i64>, %x: tensor<?x1xf32>) -> tensor<?xf32> {{
  %init = stablehlo.constant dense<{}> : tensor<f32>
  %sum = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [1]
      : (tensor<?x1xf32>, tensor<f32>) -> tensor<?xf32>
  return %sum : tensor<?xf32>
}}"""


def test_counts_for_each_folder(tmp_path):
    folders = {"checked": (CHECKED, 1, 2), "dynamic": (DYNAMIC, 0.0, 10.0), "printed": (PRINTED, 1, 2)}
    for name, (text, good, bad) in folders.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "good.mlir").write_text(text.format(good))
        (tmp_path / name / "bad.mlir").write_text(text.format(bad))
    done = subprocess.run([sys.executable, ROOT / "tools/corpus.py", tmp_path], capture_output=True, text=True)
    assert [line.split() for line in done.stdout.splitlines()] == [[name, "1", "of", "2", "50.0%"] for name in folders]
    assert done.returncode == 1 and done.stderr.count("bad.mlir\n") == 3 and "good.mlir" not in done.stderr
