// RUN: irkit-opt --reinterpret-bitcast %s | FileCheck %s

// CHECK-LABEL: func @to_bytes(
// CHECK-NEXT: "flow.tensor.bitcast"(%arg0)
// CHECK-NOT: stablehlo.bitcast_convert
func.func @to_bytes(%x: tensor<4xf32>) -> tensor<4x4xi8> {
  %0 = stablehlo.bitcast_convert %x : (tensor<4xf32>) -> tensor<4x4xi8>
  return %0 : tensor<4x4xi8>
}

// CHECK-LABEL: func @same_width(
// CHECK-NEXT: stablehlo.bitcast_convert
// CHECK-NEXT: return
func.func @same_width(%x: tensor<4xf32>) -> tensor<4xi32> {
  %0 = stablehlo.bitcast_convert %x : (tensor<4xf32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}
