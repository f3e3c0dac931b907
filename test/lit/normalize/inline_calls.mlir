// RUN: irkit-opt --inline-calls %s | FileCheck %s

// CHECK-LABEL: func @main
// CHECK-NEXT: %[[FIRST:.*]] = stablehlo.abs %arg0
// CHECK-NEXT: %[[SECOND:.*]] = stablehlo.abs %[[FIRST]]
// CHECK-NEXT: call @host.print(%[[SECOND]])
// CHECK-NOT: func.func private @{{outer|inner}}
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = call @outer(%x) : (tensor<f32>) -> tensor<f32>
  %1 = stablehlo.composite "my.abs" %0 {decomposition = @inner} : (tensor<f32>) -> tensor<f32>
  %2 = call @host.print(%1) : (tensor<f32>) -> tensor<f32>
  return %2 : tensor<f32>
}
func.func private @outer(%x: tensor<f32>) -> tensor<f32> {
  %0 = call @inner(%x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
func.func private @inner(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.abs %x : tensor<f32>
  return %0 : tensor<f32>
}
func.func private @host.print(tensor<f32>) -> tensor<f32>
