// RUN: irkit-opt --round-bf16 %s | FileCheck %s

// CHECK-LABEL: func @there_and_back(
// CHECK: %[[ROUNDED:.*]] = stablehlo.reduce_precision %arg0, format = e8m7
// CHECK-NEXT: stablehlo.convert %[[ROUNDED]]
func.func @there_and_back(%x: tensor<4xf32>) -> tensor<4xf32> {
  %short = stablehlo.convert %x : (tensor<4xf32>) -> tensor<4xbf16>
  %0 = stablehlo.convert %short : (tensor<4xbf16>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func @stored(
// CHECK-NOT: stablehlo.reduce_precision
func.func @stored(%x: tensor<4xf32>) -> tensor<4xbf16> {
  %0 = stablehlo.convert %x : (tensor<4xf32>) -> tensor<4xbf16>
  return %0 : tensor<4xbf16>
}
