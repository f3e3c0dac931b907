// RUN: irkit-opt --lower-scatter --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK: "stream.executable"
// CHECK: scf.if
// CHECK: arith.mulf
// CHECK-LABEL: func @main
// CHECK-NOT: stablehlo.scatter
// CHECK: "flow.dispatch"({{.*}}, %arg0, %arg1, %arg2) {{.*}}@scatter_{{.*}}tied_operands = [0 : index]
// CHECK: stablehlo.negate
func.func @main(%x: tensor<5xf32>, %i: tensor<2xi32>, %u: tensor<2xf32>) -> tensor<5xf32> {
  %0 = "stablehlo.scatter"(%x, %i, %u) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.multiply %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (tensor<5xf32>, tensor<2xi32>, tensor<2xf32>) -> tensor<5xf32>
  %1 = stablehlo.negate %0 : tensor<5xf32>
  return %1 : tensor<5xf32>
}

// -----

func.func @main(%x: tensor<5xf32>, %i: tensor<2xi32>, %u: tensor<2xf32>) -> tensor<5xf32> {
  %0 = "stablehlo.scatter"(%x, %i, %u) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    // expected-error @+1 {{custom call 'mystery' cannot be evaluated on one element}}
    %c = stablehlo.custom_call @mystery(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (tensor<5xf32>, tensor<2xi32>, tensor<2xf32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}
