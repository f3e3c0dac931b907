// RUN: irkit-opt --expand-remainder %s | FileCheck %s

// CHECK-LABEL: func @real(
// CHECK-NEXT: stablehlo.map
// CHECK: call @irkit_remainder_f64
// CHECK-NOT: stablehlo.remainder 
func.func @real(%x: tensor<4xf64>, %y: tensor<4xf64>) -> tensor<4xf64> {
  %0 = stablehlo.remainder %x, %y : tensor<4xf64>
  return %0 : tensor<4xf64>
}

// CHECK-LABEL: func @integer(
// CHECK-NEXT: stablehlo.remainder
// CHECK-NEXT: return
func.func @integer(%x: tensor<4xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
  %0 = stablehlo.remainder %x, %y : tensor<4xi32>
  return %0 : tensor<4xi32>
}
