// RUN: irkit-opt --expand-batch-norm %s | FileCheck %s
// The released flag does the same.
// RUN: irkit-opt --expand-batch-norm-grad %s | FileCheck %s

// CHECK-LABEL: func @gradient(
// CHECK-NOT: stablehlo.batch_norm_grad
// CHECK-COUNT-2: stablehlo.reduce
func.func @gradient(%x: tensor<2x4xf32>, %s: tensor<4xf32>) -> tensor<2x4xf32> {
  %0, %1, %2 = "stablehlo.batch_norm_grad"(%x, %s, %s, %s, %x) {epsilon = 0.1 : f32, feature_index = 1 : i64}
    : (tensor<2x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<2x4xf32>)
    -> (tensor<2x4xf32>, tensor<4xf32>, tensor<4xf32>)
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: func @inference(
// CHECK-NOT: stablehlo.reduce
// CHECK: stablehlo.rsqrt
func.func @inference(%x: tensor<2x4xf32>, %s: tensor<4xf32>) -> tensor<2x4xf32> {
  %0 = "stablehlo.batch_norm_inference"(%x, %s, %s, %s, %s) {epsilon = 0.1 : f32, feature_index = 1 : i64}
    : (tensor<2x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: func @training(
// CHECK-COUNT-2: stablehlo.reduce{{.*}}(tensor<2x4xf32>, tensor<f32>)
func.func @training(%x: tensor<2x4xf16>, %s: tensor<4xf16>) -> tensor<4xf16> {
  %0:3 = "stablehlo.batch_norm_training"(%x, %s, %s) {epsilon = 0.1 : f32, feature_index = 1 : i64}
    : (tensor<2x4xf16>, tensor<4xf16>, tensor<4xf16>) -> (tensor<2x4xf16>, tensor<4xf16>, tensor<4xf16>)
  return %0#2 : tensor<4xf16>
}
