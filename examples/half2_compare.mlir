// HIP's six half2 comparisons. Each lane of an f16 pair gives f16 1.0 or 0.0. With a NaN, only `ne` holds.
//
// RUN: hloreduce-run %s | filecheck --match-full-lines %s

// CHECK:      EXEC @compare_pairs
// CHECK-NEXT: 2x2xf16=[0 1][0 0]
// CHECK-NEXT: 2x2xf16=[1 0][1 1]
// CHECK-NEXT: 2x2xf16=[1 1][0 0]
// CHECK-NEXT: 2x2xf16=[0 1][1 0]
// CHECK-NEXT: 2x2xf16=[1 0][0 0]
// CHECK-NEXT: 2x2xf16=[0 0][1 0]
!pairs = tensor<2x2xf16>
!flags = tensor<2x2xi1>

func.func @compare_pairs() -> (!pairs, !pairs, !pairs, !pairs, !pairs, !pairs) {
  // The pairs (0, 1) and (2, NaN), plus one, against two.
  %x = util.unfoldable_constant dense<[[0.0, 1.0], [2.0, 0x7E00]]> : tensor<2x2xf16>
  %one = stablehlo.constant dense<1.0> : tensor<2x2xf16>
  %two = stablehlo.constant dense<2.0> : tensor<2x2xf16>
  %a = stablehlo.add %x, %one : !pairs
  %eq = stablehlo.compare EQ, %a, %two : (!pairs, !pairs) -> !flags
  %ne = stablehlo.compare NE, %a, %two : (!pairs, !pairs) -> !flags
  %le = stablehlo.compare LE, %a, %two : (!pairs, !pairs) -> !flags
  %ge = stablehlo.compare GE, %a, %two : (!pairs, !pairs) -> !flags
  %lt = stablehlo.compare LT, %a, %two : (!pairs, !pairs) -> !flags
  %gt = stablehlo.compare GT, %a, %two : (!pairs, !pairs) -> !flags
  %heq2 = stablehlo.convert %eq : (!flags) -> !pairs
  %hne2 = stablehlo.convert %ne : (!flags) -> !pairs
  %hle2 = stablehlo.convert %le : (!flags) -> !pairs
  %hge2 = stablehlo.convert %ge : (!flags) -> !pairs
  %hlt2 = stablehlo.convert %lt : (!flags) -> !pairs
  %hgt2 = stablehlo.convert %gt : (!flags) -> !pairs
  return %heq2, %hne2, %hle2, %hge2, %hlt2, %hgt2 : !pairs, !pairs, !pairs, !pairs, !pairs, !pairs
}
