// RUN: irkit-opt --split-complex %s | FileCheck %s

// CHECK-LABEL: func @loop(
// CHECK: stablehlo.while({{.*}}) : tensor<4xf32>, tensor<4xf32>
// CHECK-NOT: complex
// CHECK-COUNT-2: stablehlo.return
// CHECK: stablehlo.complex
func.func @loop(%x: tensor<4xcomplex<f32>>, %go: tensor<i1>) -> tensor<4xcomplex<f32>> {
  %0 = stablehlo.while(%v = %x) : tensor<4xcomplex<f32>> cond {
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.multiply %v, %v : tensor<4xcomplex<f32>>
    stablehlo.return %next : tensor<4xcomplex<f32>>
  }
  return %0 : tensor<4xcomplex<f32>>
}

// CHECK-LABEL: func @real(
// CHECK-NEXT: stablehlo.abs
// CHECK-NEXT: return
func.func @real(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.abs %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}
