// RUN: irkit-opt --expand-power %s | FileCheck %s

// CHECK-LABEL: func @real(
// CHECK-NEXT: stablehlo.map
// CHECK: call @irkit_power_f32
// CHECK-NOT: stablehlo.power 
func.func @real(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.power %x, %y : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func @square(
// CHECK: stablehlo.multiply %arg0, %arg0
// CHECK-NOT: stablehlo.power
func.func @square(%x: tensor<4xf32>) -> tensor<4xf32> {
  %two = stablehlo.constant dense<2.0> : tensor<4xf32>
  %0 = stablehlo.power %x, %two : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func @integer(
// CHECK-NEXT: stablehlo.power
// CHECK-NEXT: return
func.func @integer(%x: tensor<4xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
  %0 = stablehlo.power %x, %y : tensor<4xi32>
  return %0 : tensor<4xi32>
}
