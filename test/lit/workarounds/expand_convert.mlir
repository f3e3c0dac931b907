// RUN: irkit-opt --expand-convert=targets=vmvx %s | FileCheck %s
// RUN: irkit-opt --expand-convert=targets=cpu %s | FileCheck %s --check-prefix=CPU

// CPU: stablehlo.convert %arg0 : (tensor<4xf32>)

// CHECK-LABEL: func @to_integer(
// CHECK-NEXT: stablehlo.map
// CHECK: call @irkit_convert_i32_f32
// CHECK-NOT: stablehlo.convert 
func.func @to_integer(%x: tensor<4xf32>) -> tensor<4xi32> {
  %0 = stablehlo.convert %x : (tensor<4xf32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

// CHECK-LABEL: func @widening(
// CHECK-NEXT: stablehlo.convert
// CHECK-NEXT: return
func.func @widening(%x: tensor<4xf32>) -> tensor<4xf64> {
  %0 = stablehlo.convert %x : (tensor<4xf32>) -> tensor<4xf64>
  return %0 : tensor<4xf64>
}

// CHECK-LABEL: func private @irkit_convert_i32_f32(
// CHECK: stablehlo.floor
