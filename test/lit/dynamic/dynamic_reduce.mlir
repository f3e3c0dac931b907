// RUN: irkit-opt --dynamic-reduce %s | FileCheck %s

// CHECK-LABEL: func @symbolic(
// CHECK: %[[SUM:.*]] = stablehlo.reduce
// CHECK: "iree_tensor_ext.compute_barrier.start"(%[[SUM]])
// CHECK-NOT: stablehlo.reduce
func.func @symbolic(%x: tensor<?x4xf32>, %v: tensor<f32>) -> tensor<4xf32> {
  %r = stablehlo.reduce(%x init: %v) applies stablehlo.add across dimensions = [0] : (tensor<?x4xf32>, tensor<f32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: func @untouched(
// CHECK-NEXT: stablehlo.reduce
// CHECK-NEXT: return
func.func @untouched(%x: tensor<?x4xf32>, %v: tensor<f32>) -> tensor<?xf32> {
  %r = stablehlo.reduce(%x init: %v) applies stablehlo.add across dimensions = [1] : (tensor<?x4xf32>, tensor<f32>) -> tensor<?xf32>
  return %r : tensor<?xf32>
}
