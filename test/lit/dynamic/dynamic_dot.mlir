// RUN: irkit-opt --dynamic-dot %s | FileCheck %s

// CHECK-LABEL: func @symbolic(
// CHECK: %[[X:.*]] = "iree_tensor_ext.compute_barrier.start"(%arg0
// CHECK: %[[Y:.*]] = "iree_tensor_ext.compute_barrier.start"(%arg1
// CHECK: "linalg.generic"(%[[X]], %[[Y]],
// CHECK: arith.mulf
// CHECK: arith.addf
// CHECK-NOT: stablehlo.dot_general
func.func @symbolic(%x: tensor<?x4xf32>, %y: tensor<4xf32>) -> tensor<?xf32> {
  %r = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (tensor<?x4xf32>, tensor<4xf32>) -> tensor<?xf32>
  return %r : tensor<?xf32>
}

// CHECK-LABEL: func @untouched(
// CHECK-NEXT: stablehlo.dot_general
// CHECK-NEXT: return
func.func @untouched(%x: tensor<2x4xf32>, %y: tensor<4xf32>) -> tensor<2xf32> {
  %r = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2xf32>
  return %r : tensor<2xf32>
}
