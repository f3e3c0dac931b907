// RUN: irkit-opt --expand-integer=targets=vulkan %s | FileCheck %s
// RUN: irkit-opt --expand-integer=targets=cpu %s | FileCheck %s --check-prefix=CPU

// CPU: stablehlo.popcnt

// CHECK-LABEL: func @long(
// CHECK-NEXT: stablehlo.map
// CHECK: call @irkit_divide_i64
// CHECK-NOT: stablehlo.divide 
func.func @long(%x: tensor<4xi64>, %y: tensor<4xi64>) -> tensor<4xi64> {
  %0 = stablehlo.divide %x, %y : tensor<4xi64>
  return %0 : tensor<4xi64>
}

// CHECK-LABEL: func @bits(
// CHECK-NEXT: stablehlo.map
// CHECK: call @irkit_popcnt_i32
// CHECK-NOT: stablehlo.popcnt 
func.func @bits(%x: tensor<4xi32>) -> tensor<4xi32> {
  %0 = stablehlo.popcnt %x : tensor<4xi32>
  return %0 : tensor<4xi32>
}

// CHECK-LABEL: func @word(
// CHECK-NEXT: stablehlo.divide
// CHECK-NEXT: return
func.func @word(%x: tensor<4xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
  %0 = stablehlo.divide %x, %y : tensor<4xi32>
  return %0 : tensor<4xi32>
}
