// RUN: irkit-opt --lower-sort=targets=cpu --split-input-file %s | FileCheck %s

// A total order of one key is sorted by its digits, in a table of 4 x 256 counts.
// CHECK-LABEL: func @by_key
// CHECK-NOT: stablehlo.sort
// CHECK: "flow.dispatch"{{.*}}@sort_{{.*}}x4x256xi32>
func.func @by_key(%x: tensor<500xi32>) -> tensor<500xi32> {
  %0 = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.compare GT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }) : (tensor<500xi32>) -> tensor<500xi32>
  return %0 : tensor<500xi32>
}

// -----

// Floats that compare as IEEE does have no total order, so they are merged.
// CHECK-LABEL: func @by_comparator
// CHECK: "flow.dispatch"{{.*}}@sort_
// CHECK-NOT: x256xi32>
func.func @by_comparator(%x: tensor<500xf32>) -> tensor<500xf32> {
  %0 = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }) : (tensor<500xf32>) -> tensor<500xf32>
  return %0 : tensor<500xf32>
}

// -----

// CHECK-LABEL: func @best
// CHECK-NOT: chlo.top_k
// CHECK: "flow.dispatch"{{.*}}@top_k_
// CHECK: stablehlo.abs
func.func @best(%x: tensor<2x50xf32>) -> (tensor<2x3xf32>, tensor<2x3xi32>) {
  %0:2 = chlo.top_k(%x, k = 3) : tensor<2x50xf32> -> (tensor<2x3xf32>, tensor<2x3xi32>)
  %1 = stablehlo.abs %0#0 : tensor<2x3xf32>
  return %1, %0#1 : tensor<2x3xf32>, tensor<2x3xi32>
}
