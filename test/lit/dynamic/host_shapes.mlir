// RUN: irkit-opt --host-shapes %s | FileCheck %s

// CHECK-LABEL: func @symbolic(
// CHECK: tensor.dim %arg0
// CHECK: arith.remsi
// CHECK: flow.tensor.splat
// CHECK-NOT: stablehlo.remainder
func.func @symbolic(%x: tensor<?x4xf32>) -> tensor<i32> {
  %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x4xf32>) -> tensor<i32>
  %two = stablehlo.constant dense<2> : tensor<i32>
  %r = stablehlo.remainder %n, %two : tensor<i32>
  return %r : tensor<i32>
}

// CHECK-LABEL: func @counter(
// CHECK: %[[SHAPE:.*]] = {{.*}}tensor.from_elements
// CHECK: %[[VALUE:.*]] = {{.*}}flow.tensor.splat
// CHECK: stablehlo.dynamic_iota %[[SHAPE]]
// CHECK: stablehlo.convert %[[VALUE]]
func.func @counter(%i: i32) -> (tensor<?xf32>, tensor<1xf16>) {
  %n = "tensor.from_elements"(%i) : (i32) -> tensor<1xi32>
  %r = stablehlo.dynamic_iota %n, dim = 0 : (tensor<1xi32>) -> tensor<?xf32>
  %h = stablehlo.convert %n : (tensor<1xi32>) -> tensor<1xf16>
  return %r, %h : tensor<?xf32>, tensor<1xf16>
}

// CHECK-LABEL: func @untouched(
// CHECK-NEXT: stablehlo.remainder
// CHECK-NEXT: return
func.func @untouched(%n: tensor<i32>) -> tensor<i32> {
  %r = stablehlo.remainder %n, %n : tensor<i32>
  return %r : tensor<i32>
}
