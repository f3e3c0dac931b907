// RUN: irkit-opt --host-shapes %s | FileCheck %s

// CHECK-LABEL: func @symbolic(
// CHECK: tensor.dim %arg0
// CHECK: arith.remsi
// CHECK: tensor.from_elements
// CHECK-NOT: stablehlo.remainder
func.func @symbolic(%x: tensor<?x4xf32>) -> tensor<i32> {
  %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x4xf32>) -> tensor<i32>
  %two = stablehlo.constant dense<2> : tensor<i32>
  %r = stablehlo.remainder %n, %two : tensor<i32>
  return %r : tensor<i32>
}

// CHECK-LABEL: func @untouched(
// CHECK-NEXT: stablehlo.remainder
// CHECK-NEXT: return
func.func @untouched(%n: tensor<i32>) -> tensor<i32> {
  %r = stablehlo.remainder %n, %n : tensor<i32>
  return %r : tensor<i32>
}
