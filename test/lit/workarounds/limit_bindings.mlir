// RUN: irkit-opt --limit-bindings %s | FileCheck %s

// CHECK-LABEL: func @main
// CHECK-NOT: compute_barrier
// CHECK: %[[PART:.*]] = stablehlo.add {{.*}}, %arg30 :
// CHECK-NEXT: %[[CUT:.*]] = "iree_tensor_ext.compute_barrier.start"(%[[PART]])
// CHECK-NEXT: stablehlo.add %[[CUT]], %arg31
// CHECK-NOT: compute_barrier
!t = tensor<4xf32>
func.func @main(%s0: !t, %a1: !t, %a2: !t, %a3: !t, %a4: !t, %a5: !t, %a6: !t, %a7: !t, %a8: !t, %a9: !t, %a10: !t, %a11: !t, %a12: !t,
    %a13: !t, %a14: !t, %a15: !t, %a16: !t, %a17: !t, %a18: !t, %a19: !t, %a20: !t, %a21: !t, %a22: !t, %a23: !t, %a24: !t, %a25: !t,
    %a26: !t, %a27: !t, %a28: !t, %a29: !t, %a30: !t, %a31: !t, %a32: !t) -> !t {
  %s1 = stablehlo.add %s0, %a1 : !t
  %s2 = stablehlo.add %s1, %a2 : !t
  %s3 = stablehlo.add %s2, %a3 : !t
  %s4 = stablehlo.add %s3, %a4 : !t
  %s5 = stablehlo.add %s4, %a5 : !t
  %s6 = stablehlo.add %s5, %a6 : !t
  %s7 = stablehlo.add %s6, %a7 : !t
  %s8 = stablehlo.add %s7, %a8 : !t
  %s9 = stablehlo.add %s8, %a9 : !t
  %s10 = stablehlo.add %s9, %a10 : !t
  %s11 = stablehlo.add %s10, %a11 : !t
  %s12 = stablehlo.add %s11, %a12 : !t
  %s13 = stablehlo.add %s12, %a13 : !t
  %s14 = stablehlo.add %s13, %a14 : !t
  %s15 = stablehlo.add %s14, %a15 : !t
  %s16 = stablehlo.add %s15, %a16 : !t
  %s17 = stablehlo.add %s16, %a17 : !t
  %s18 = stablehlo.add %s17, %a18 : !t
  %s19 = stablehlo.add %s18, %a19 : !t
  %s20 = stablehlo.add %s19, %a20 : !t
  %s21 = stablehlo.add %s20, %a21 : !t
  %s22 = stablehlo.add %s21, %a22 : !t
  %s23 = stablehlo.add %s22, %a23 : !t
  %s24 = stablehlo.add %s23, %a24 : !t
  %s25 = stablehlo.add %s24, %a25 : !t
  %s26 = stablehlo.add %s25, %a26 : !t
  %s27 = stablehlo.add %s26, %a27 : !t
  %s28 = stablehlo.add %s27, %a28 : !t
  %s29 = stablehlo.add %s28, %a29 : !t
  %s30 = stablehlo.add %s29, %a30 : !t
  %s31 = stablehlo.add %s30, %a31 : !t
  %s32 = stablehlo.add %s31, %a32 : !t
  return %s32 : !t
}
