// RUN: irkit-opt --fence-parts %s | FileCheck %s

// CHECK-LABEL: func @main
// CHECK: %[[BEFORE:.*]] = stablehlo.abs
// CHECK: %[[AFTER:.*]] = "stablehlo.case"
// CHECK: %[[FENCED:.*]] = "util.optimization_barrier"(%[[BEFORE]])
// CHECK-NEXT: stablehlo.concatenate %[[FENCED]], %[[AFTER]], %arg1
func.func @main(%p: tensor<i32>, %x: tensor<3xf32>) -> tensor<9xf32> {
  %0 = stablehlo.abs %x : tensor<3xf32>
  %1 = "stablehlo.case"(%p) ({
    stablehlo.return %x : tensor<3xf32>
  }) : (tensor<i32>) -> tensor<3xf32>
  %2 = stablehlo.concatenate %0, %1, %x, dim = 0 : (tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<9xf32>
  return %2 : tensor<9xf32>
}
