// RUN: irkit-opt --split-long-sum %s | FileCheck %s

// CHECK-LABEL: func @long
// CHECK: stablehlo.reduce{{.*}} dimensions = [1] : (tensor<10x1000xf32>, tensor<f32>) -> tensor<10xf32>
// CHECK-NEXT: stablehlo.reduce({{.*}} init: %arg1){{.*}} -> tensor<f32>
func.func @long(%x: tensor<10000xf32>, %init: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0] : (tensor<10000xf32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: func @largest
// CHECK-NEXT: stablehlo.reduce(%arg0
func.func @largest(%x: tensor<10000xf32>, %init: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.reduce(%x init: %init) applies stablehlo.maximum across dimensions = [0] : (tensor<10000xf32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
