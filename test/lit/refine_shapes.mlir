// RUN: irkit-opt --refine-shapes=shapes=3x4,_ %s | FileCheck %s --implicit-check-not='?'
// RUN: irkit-opt --refine-shapes=shapes='tensor<3x4xf32>,2' %s | FileCheck %s

// CHECK-LABEL: func @main(%arg0: tensor<3x4xf32>, %arg1: tensor<2xf32>) -> (tensor<12xf32>, tensor<2xf32>)
// CHECK-NOT: get_dimension_size
// CHECK: %[[FLAT:.*]] = stablehlo.reshape %arg0
// CHECK: return %[[FLAT]], %arg1
func.func @main(%x: tensor<?x4xf32>, %untouched: tensor<2xf32>) -> (tensor<?xf32>, tensor<2xf32>) {
  %b = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x4xf32>) -> tensor<i32>
  %four = stablehlo.constant dense<4> : tensor<i32>
  %n = stablehlo.multiply %b, %four : tensor<i32>
  %shape = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
  %r = stablehlo.dynamic_reshape %x, %shape : (tensor<?x4xf32>, tensor<1xi32>) -> tensor<?xf32>
  return %r, %untouched : tensor<?xf32>, tensor<2xf32>
}
