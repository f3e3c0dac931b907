// RUN: irkit-opt --lower-reduce-window=targets=cpu %s | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: irkit-opt --lower-reduce-window=targets=cuda %s | FileCheck %s --check-prefixes=CHECK,GPU

// CHECK-LABEL: func @prefixes
// CHECK: "flow.dispatch"{{.*}}@cumulative_
func.func @prefixes(%x: tensor<100xf32>) -> tensor<100xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 100>, padding = dense<[[99, 0]]> : tensor<1x2xi64>}
    : (tensor<100xf32>, tensor<f32>) -> tensor<100xf32>
  return %0 : tensor<100xf32>
}

// CHECK-LABEL: func @pooling
// CPU: "flow.dispatch"{{.*}}@reduce_window_
// GPU-NOT: flow.dispatch
// GPU: "stablehlo.reduce_window"
func.func @pooling(%x: tensor<100xf32>) -> tensor<50xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 2>, window_strides = array<i64: 2>} : (tensor<100xf32>, tensor<f32>) -> tensor<50xf32>
  return %0 : tensor<50xf32>
}
