// RUN: irkit-opt --expand-atan2 %s | FileCheck %s

// CHECK-LABEL: func @real(
// CHECK-NEXT: stablehlo.map
// CHECK: call @irkit_atan2_f32
// CHECK-NOT: stablehlo.atan2 
func.func @real(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.atan2 %x, %y : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func @complex(
// CHECK-NEXT: stablehlo.atan2
// CHECK-NEXT: return
func.func @complex(%x: tensor<4xcomplex<f32>>, %y: tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>> {
  %0 = stablehlo.atan2 %x, %y : tensor<4xcomplex<f32>>
  return %0 : tensor<4xcomplex<f32>>
}

// CHECK-LABEL: func private @irkit_atan2_f32(
// CHECK-NOT: stablehlo.atan2
