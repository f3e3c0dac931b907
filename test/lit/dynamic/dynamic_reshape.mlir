// RUN: irkit-opt --dynamic-reshape %s | FileCheck %s

// CHECK-LABEL: func @symbolic(
// CHECK: "flow.tensor.reshape"(%arg0, 
// CHECK-NOT: stablehlo.dynamic_reshape
func.func @symbolic(%x: tensor<?x4xf32>, %n: tensor<1xi32>) -> tensor<?xf32> {
  %r = stablehlo.dynamic_reshape %x, %n : (tensor<?x4xf32>, tensor<1xi32>) -> tensor<?xf32>
  return %r : tensor<?xf32>
}

// CHECK-LABEL: func @untouched(
// CHECK-NEXT: stablehlo.reshape
// CHECK-NEXT: return
func.func @untouched(%x: tensor<2x4xf32>) -> tensor<8xf32> {
  %r = stablehlo.reshape %x : (tensor<2x4xf32>) -> tensor<8xf32>
  return %r : tensor<8xf32>
}
