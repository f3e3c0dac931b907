// RUN: irkit-opt --expand-quantized %s | FileCheck %s --implicit-check-not=quant.uniform

// CHECK-LABEL: func @round_trip(
// CHECK: stablehlo.round_nearest_even
// CHECK: -> tensor<4xi8>
// CHECK-NOT: chlo.
func.func @round_trip(%x: tensor<4xf32>) -> tensor<4xf32> {
  %q = stablehlo.uniform_quantize %x : (tensor<4xf32>) -> tensor<4x!quant.uniform<i8:f32, 0.1:2>>
  %0 = stablehlo.uniform_dequantize %q : (tensor<4x!quant.uniform<i8:f32, 0.1:2>>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func @plain(
// CHECK-NEXT: stablehlo.abs %arg0
func.func @plain(%x: tensor<4xi8>) -> tensor<4xi8> {
  %0 = stablehlo.abs %x : tensor<4xi8>
  return %0 : tensor<4xi8>
}
