// RUN: irkit-opt --lower-select-and-scatter %s | FileCheck %s

// CHECK-LABEL: func @overlapping
// CHECK-NOT: stablehlo.select_and_scatter
// CHECK: "flow.dispatch"({{.*}}, %arg0, %arg1, %arg2) {{.*}}@select_and_scatter_
// CHECK: stablehlo.negate
func.func @overlapping(%x: tensor<6xf32>, %g: tensor<3xf32>, %zero: tensor<f32>) -> tensor<6xf32> {
  %0 = "stablehlo.select_and_scatter"(%x, %g, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 3>, window_strides = array<i64: 2>, padding = dense<[[0, 1]]> : tensor<1x2xi64>}
    : (tensor<6xf32>, tensor<3xf32>, tensor<f32>) -> tensor<6xf32>
  %1 = stablehlo.negate %0 : tensor<6xf32>
  return %1 : tensor<6xf32>
}
