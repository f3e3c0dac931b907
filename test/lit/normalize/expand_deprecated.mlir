// RUN: irkit-opt --expand-deprecated --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK-LABEL: func @einsum(
// CHECK: stablehlo.reduce{{.*}}dimensions = [0]
// CHECK: stablehlo.dot_general{{.*}}batching_dims = [0] x [2], contracting_dims = [1] x [0]
// CHECK: stablehlo.transpose{{.*}}dims = [1, 0]
func.func @einsum(%x: tensor<5x2x3xf32>, %y: tensor<3x4x2xf32>) -> tensor<4x2xf32> {
  %0 = stablehlo.einsum %x, %y, config = "sbk,knb->nb" : (tensor<5x2x3xf32>, tensor<3x4x2xf32>) -> tensor<4x2xf32>
  return %0 : tensor<4x2xf32>
}

// CHECK-LABEL: func @current(
// CHECK-NEXT: stablehlo.dot_general
// CHECK-NEXT: return
func.func @current(%x: tensor<3xf32>) -> tensor<f32> {
  %0 = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0] : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @diagonal(%x: tensor<3x3xf32>) -> tensor<3xf32> {
  // expected-error @+1 {{has the configuration 'ii->i'}}
  %0 = stablehlo.unary_einsum %x, config = "ii->i" : (tensor<3x3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}
