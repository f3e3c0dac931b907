// RUN: irkit-opt --demote-f64 %s | FileCheck %s --implicit-check-not=f64

// CHECK-LABEL: func @double(
// CHECK-SAME: tensor<4xf32>) -> tensor<4xf32>
// CHECK-NEXT: dense<1.000000e-01> : tensor<4xf32>
func.func @double(%x: tensor<4xf64>) -> tensor<4xf64> {
  %c = stablehlo.constant dense<0.1> : tensor<4xf64>
  %0 = stablehlo.add %x, %c : tensor<4xf64>
  return %0 : tensor<4xf64>
}

// CHECK-LABEL: func @long(
// CHECK-NEXT: stablehlo.add %arg0, %arg1 : tensor<4xi64>
func.func @long(%x: tensor<4xi64>, %y: tensor<4xi64>) -> tensor<4xi64> {
  %0 = stablehlo.add %x, %y : tensor<4xi64>
  return %0 : tensor<4xi64>
}
