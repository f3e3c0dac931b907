// RUN: irkit-opt --expand-chlo %s | FileCheck %s

// CHECK-LABEL: func @function(
// CHECK-NEXT: stablehlo.map
// CHECK: call @irkit_erf_f32
// CHECK-NOT: chlo.erf 
func.func @function(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = chlo.erf %x : tensor<4xf32> -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func @stablehlo(
// CHECK-NEXT: stablehlo.tanh
// CHECK-NEXT: return
func.func @stablehlo(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.tanh %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func private @irkit_erf_f32(
// CHECK-NOT: chlo.
