// RUN: irkit-opt --compare-nan=targets=vmvx %s | FileCheck %s
// RUN: irkit-opt --compare-nan=targets=cpu %s | FileCheck %s --check-prefix=CPU

// CPU: stablehlo.compare {{ *}}GE

// CHECK-LABEL: func @at_least(
// CHECK-NEXT: stablehlo.map
// CHECK: call @irkit_ge_f32
// CHECK-NOT: stablehlo.compare 
func.func @at_least(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xi1> {
  %0 = stablehlo.compare GE, %x, %y : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: func @less(
// CHECK-NEXT: stablehlo.compare
// CHECK-NEXT: return
func.func @less(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xi1> {
  %0 = stablehlo.compare LT, %x, %y : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: func @integer(
// CHECK-NEXT: stablehlo.compare
// CHECK-NEXT: return
func.func @integer(%x: tensor<4xi32>, %y: tensor<4xi32>) -> tensor<4xi1> {
  %0 = stablehlo.compare GE, %x, %y : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: func private @irkit_ge_f32(
// CHECK: stablehlo.compare {{ *}}LE, %arg1, %arg0
