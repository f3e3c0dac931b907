// RUN: irkit-opt --expand-cbrt %s | FileCheck %s

// CHECK-LABEL: func @real(
// CHECK-NEXT: stablehlo.map
// CHECK: call @irkit_cbrt_f64
// CHECK-NOT: stablehlo.cbrt 
func.func @real(%x: tensor<4xf64>) -> tensor<4xf64> {
  %0 = stablehlo.cbrt %x : tensor<4xf64>
  return %0 : tensor<4xf64>
}

// CHECK-LABEL: func @complex(
// CHECK-NEXT: stablehlo.cbrt
// CHECK-NEXT: return
func.func @complex(%x: tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>> {
  %0 = stablehlo.cbrt %x : tensor<4xcomplex<f32>>
  return %0 : tensor<4xcomplex<f32>>
}

// CHECK-LABEL: func private @irkit_cbrt_f64(
// CHECK-NOT: stablehlo.cbrt
