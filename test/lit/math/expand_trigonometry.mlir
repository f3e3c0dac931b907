// RUN: irkit-opt --expand-trigonometry %s | FileCheck %s

// CHECK-LABEL: func @first(
// CHECK-NEXT: stablehlo.map
// CHECK: call @irkit_sine_f32
// CHECK-NOT: stablehlo.sine 
func.func @first(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.sine %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// One formula serves every op of a type.
// CHECK-LABEL: func @second(
// CHECK-NEXT: stablehlo.map
// CHECK: call @irkit_sine_f32(
// CHECK-NOT: stablehlo.sine 
func.func @second(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.sine %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func @complex(
// CHECK-NEXT: stablehlo.sine
// CHECK-NEXT: return
func.func @complex(%x: tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>> {
  %0 = stablehlo.sine %x : tensor<4xcomplex<f32>>
  return %0 : tensor<4xcomplex<f32>>
}

// CHECK-LABEL: func private @irkit_sine_f32(
// CHECK-NOT: stablehlo.sine
