// RUN: irkit-opt --donate-safely %s | FileCheck %s

// CHECK-LABEL: func @main
// CHECK-SAME: %arg0: tensor<2x2xf32> {iree.abi.consume, jax.buffer_donor = true}
// CHECK-SAME: %arg1: tensor<2x2xf32> {tf.aliasing_output = 1 : i32}
// CHECK-SAME: %arg2: tensor<2x2xf32>)
func.func @main(%a: tensor<2x2xf32> {tf.aliasing_output = 0 : i32}, %b: tensor<2x2xf32> {jax.buffer_donor = true}, %c: tensor<2x2xf32>)
    -> (tensor<2x2xf32>, tensor<2x2xf32>) {
  %0 = stablehlo.transpose %a, dims = [1, 0] : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %1 = stablehlo.add %b, %c : tensor<2x2xf32>
  return %0, %1 : tensor<2x2xf32>, tensor<2x2xf32>
}
