// RUN: irkit-opt --dynamic-slice %s | FileCheck %s

// CHECK-LABEL: func @symbolic(
// CHECK: arith.select
// CHECK: tensor.extract_slice %arg0[%{{.*}}, %{{.*}}] [1, 2] [1, 1]
// CHECK-NOT: stablehlo.dynamic_slice
func.func @symbolic(%x: tensor<?x4xf32>, %i: tensor<i32>) -> tensor<1x2xf32> {
  %r = stablehlo.dynamic_slice %x, %i, %i, sizes = [1, 2] : (tensor<?x4xf32>, tensor<i32>, tensor<i32>) -> tensor<1x2xf32>
  return %r : tensor<1x2xf32>
}

// CHECK-LABEL: func @untouched(
// CHECK-NEXT: stablehlo.dynamic_slice
// CHECK-NEXT: return
func.func @untouched(%x: tensor<2x4xf32>, %i: tensor<i32>) -> tensor<1x2xf32> {
  %r = stablehlo.dynamic_slice %x, %i, %i, sizes = [1, 2] : (tensor<2x4xf32>, tensor<i32>, tensor<i32>) -> tensor<1x2xf32>
  return %r : tensor<1x2xf32>
}
