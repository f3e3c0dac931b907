// RUN: irkit-opt --load-pass-plugin=%S/my_pass.py --expand-square %s | FileCheck %s
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // CHECK: stablehlo.multiply %arg0, %arg0
  %0 = chlo.square %x : tensor<4xf32> -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
