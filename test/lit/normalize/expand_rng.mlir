// RUN: irkit-opt --expand-rng %s | FileCheck %s

// CHECK-LABEL: func @bits(
// CHECK: "flow.dispatch"({{.*}}@philox_
// CHECK-NOT: util.global
func.func @bits(%state: tensor<2xui64>) -> tensor<4xui32> {
  %next, %0 = stablehlo.rng_bit_generator %state, algorithm = DEFAULT
    : (tensor<2xui64>) -> (tensor<2xui64>, tensor<4xui32>)
  return %0 : tensor<4xui32>
}

// CHECK-LABEL: func @uniform(
// CHECK: util.global.load
// CHECK: util.global.store
// CHECK-NOT: stablehlo.rng
func.func @uniform(%a: tensor<i32>, %b: tensor<i32>) -> tensor<4xi32> {
  %shape = stablehlo.constant dense<4> : tensor<1xi64>
  %0 = stablehlo.rng %a, %b, %shape, distribution = UNIFORM
    : (tensor<i32>, tensor<i32>, tensor<1xi64>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

// CHECK-LABEL: func @other(
// CHECK-NEXT: stablehlo.abs
// CHECK-NEXT: return
func.func @other(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.abs %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}
