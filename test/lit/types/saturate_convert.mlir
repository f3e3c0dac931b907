// RUN: irkit-opt --saturate-convert %s | FileCheck %s

// CHECK-LABEL: func @to_integer(
// CHECK-NEXT: stablehlo.map
// CHECK: call @irkit_to_i8_f32
// CHECK-NOT: stablehlo.convert 
func.func @to_integer(%x: tensor<4xf32>) -> tensor<4xi8> {
  %0 = stablehlo.convert %x : (tensor<4xf32>) -> tensor<4xi8>
  return %0 : tensor<4xi8>
}

// CHECK-LABEL: func @to_bool(
// CHECK-NEXT: stablehlo.convert
// CHECK-NEXT: return
func.func @to_bool(%x: tensor<4xf32>) -> tensor<4xi1> {
  %0 = stablehlo.convert %x : (tensor<4xf32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: func @to_float(
// CHECK-NEXT: stablehlo.convert
// CHECK-NEXT: return
func.func @to_float(%x: tensor<4xi32>) -> tensor<4xf32> {
  %0 = stablehlo.convert %x : (tensor<4xi32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func private @irkit_to_i8_f32(
// CHECK: dense<1.280000e+02>
// CHECK: dense<127>
