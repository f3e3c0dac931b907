// RUN: irkit-opt --fold-f64-constants=targets=vulkan %s | FileCheck %s
// RUN: irkit-opt --fold-f64-constants=targets=cpu %s | FileCheck %s --check-prefix=CPU

// CPU: tensor<f64>

// CHECK-LABEL: func @constant(
// CHECK-NEXT: stablehlo.constant dense<5.000000e-01> : tensor<f32>
// CHECK-NOT: stablehlo.convert
func.func @constant() -> tensor<f32> {
  %c = stablehlo.constant dense<0.5> : tensor<f64>
  %0 = stablehlo.convert %c : (tensor<f64>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: func @argument(
// CHECK-NEXT: stablehlo.convert
// CHECK-NEXT: return
func.func @argument(%x: tensor<4xf64>) -> tensor<4xf32> {
  %0 = stablehlo.convert %x : (tensor<4xf64>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
