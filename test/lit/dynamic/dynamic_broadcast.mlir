// RUN: irkit-opt --dynamic-broadcast %s | FileCheck %s

// CHECK-LABEL: func @symbolic(
// CHECK: "linalg.generic"(%arg0, 
// CHECK-NOT: stablehlo.dynamic_broadcast_in_dim
func.func @symbolic(%x: tensor<?xf32>, %n: tensor<2xi32>) -> tensor<?x4xf32> {
  %r = stablehlo.dynamic_broadcast_in_dim %x, %n, dims = [0] {known_nonexpanding_dimensions = array<i64: 0>} : (tensor<?xf32>, tensor<2xi32>) -> tensor<?x4xf32>
  return %r : tensor<?x4xf32>
}

// CHECK-LABEL: func @untouched(
// CHECK-NEXT: stablehlo.dynamic_broadcast_in_dim
// CHECK-NEXT: return
func.func @untouched(%x: tensor<f32>, %n: tensor<2xi32>) -> tensor<?x4xf32> {
  %r = stablehlo.dynamic_broadcast_in_dim %x, %n, dims = [] : (tensor<f32>, tensor<2xi32>) -> tensor<?x4xf32>
  return %r : tensor<?x4xf32>
}
