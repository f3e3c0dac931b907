// RUN: irkit-opt --view-complex=targets=vmvx %s | FileCheck %s
// RUN: irkit-opt --view-complex %s | FileCheck %s --check-prefix=CPU

// CPU: "flow.dispatch"({{.*}}@complex_parts_
// CPU: "flow.dispatch"({{.*}}@complex_join_

// CHECK-LABEL: func @part(
// CHECK: "flow.tensor.bitcast"(%arg0) {{.*}} -> tensor<4x2xf32>
// CHECK-NOT: stablehlo.imag
func.func @part(%x: tensor<4xcomplex<f32>>) -> tensor<4xf32> {
  %0 = stablehlo.imag %x : (tensor<4xcomplex<f32>>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func @whole(
// CHECK: "flow.tensor.bitcast"({{.*}} (tensor<4x2xf32>) -> tensor<4xcomplex<f32>>
// CHECK-NOT: stablehlo.complex
func.func @whole(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xcomplex<f32>> {
  %0 = stablehlo.complex %x, %y : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xcomplex<f32>>
  return %0 : tensor<4xcomplex<f32>>
}

// CHECK-LABEL: func @other(
// CHECK-NEXT: stablehlo.negate
// CHECK-NEXT: return
func.func @other(%x: tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>> {
  %0 = stablehlo.negate %x : tensor<4xcomplex<f32>>
  return %0 : tensor<4xcomplex<f32>>
}
