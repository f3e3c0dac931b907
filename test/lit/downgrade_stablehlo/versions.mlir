// Each feature that has a rewrite, at the version before the one that brought it and at that one.
// RUN: irkit-opt --downgrade-stablehlo=version=0.9.0 %s | FileCheck %s --check-prefixes=CHECK,V0_9
// RUN: irkit-opt --downgrade-stablehlo=version=0.10.0 %s | FileCheck %s --check-prefixes=CHECK,V0_10
// RUN: irkit-opt --downgrade-stablehlo=version=0.11.0 %s | FileCheck %s --check-prefixes=CHECK,V0_11
// RUN: irkit-opt --downgrade-stablehlo=version=0.16.0 %s | FileCheck %s --check-prefixes=CHECK,V0_16
// RUN: irkit-opt --downgrade-stablehlo=version=0.17.0 %s | FileCheck %s --check-prefixes=CHECK,V0_17
// RUN: irkit-opt --downgrade-stablehlo=version=0.18.0 %s | FileCheck %s --check-prefixes=CHECK,V0_18
// RUN: irkit-opt --downgrade-stablehlo=version=0.19.0 %s | FileCheck %s --check-prefixes=CHECK,V0_19
// RUN: irkit-opt --downgrade-stablehlo=version=1.0.0 %s | FileCheck %s --check-prefixes=CHECK,V1_0
// RUN: irkit-opt --downgrade-stablehlo=version=1.1.0 %s | FileCheck %s --check-prefixes=CHECK,V1_1
// RUN: irkit-opt --downgrade-stablehlo=version=1.2.0 %s | FileCheck %s --check-prefixes=CHECK,V1_2
// RUN: irkit-opt --downgrade-stablehlo=version=1.3.0 %s | FileCheck %s --check-prefixes=CHECK,V1_3
// RUN: irkit-opt --downgrade-stablehlo=version=1.4.0 %s | FileCheck %s --check-prefixes=CHECK,V1_4
// RUN: irkit-opt --downgrade-stablehlo=version=1.5.0 %s | FileCheck %s --check-prefixes=CHECK,V1_5
// RUN: irkit-opt --downgrade-stablehlo=version=1.6.0 %s | FileCheck %s --check-prefixes=CHECK,V1_6
// RUN: irkit-opt --downgrade-stablehlo=version=1.7.0 %s | FileCheck %s --check-prefixes=CHECK,V1_7
// RUN: irkit-opt --downgrade-stablehlo=version=1.8.0 %s | FileCheck %s --check-prefixes=CHECK,V1_8
// RUN: irkit-opt --downgrade-stablehlo=version=1.9.0 %s | FileCheck %s --check-prefixes=CHECK,V1_9
// RUN: irkit-opt --downgrade-stablehlo=version=1.10.0 %s | FileCheck %s --check-prefixes=CHECK,V1_10
// RUN: irkit-opt --downgrade-stablehlo=version=1.11.0 %s | FileCheck %s --check-prefixes=CHECK,V1_11
// RUN: irkit-opt --downgrade-stablehlo=version=1.12.0 %s | FileCheck %s --check-prefixes=CHECK,V1_12
// RUN: irkit-opt --downgrade-stablehlo=version=1.13.0 %s | FileCheck %s --check-prefixes=CHECK,V1_13
// RUN: irkit-opt --downgrade-stablehlo=version=1.14.0 %s | FileCheck %s --check-prefixes=CHECK,V1_14
// RUN: irkit-opt --downgrade-stablehlo=version=1.15.0 %s | FileCheck %s --check-prefixes=CHECK,V1_15
// RUN: irkit-opt --downgrade-stablehlo=version=1.16.0 %s | FileCheck %s --check-prefixes=CHECK,V1_16

// V1_10-NOT: sdy.
// V1_11: sdy.mesh
sdy.mesh @mesh = <["x"=1]>

// CHECK-LABEL: func.func @shardy(
// V1_10-NOT: sdy.
// V1_11: sdy.sharding_constraint
func.func @shardy(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = sdy.sharding_constraint %x <@mesh, [{"x"}]> : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func.func @narrow_types(
func.func @narrow_types(%x: tensor<f32>) {
  // V0_9: tensor<f8E5M2>
  %0 = stablehlo.convert %x : (tensor<f32>) -> tensor<f8E5M2>
  // V0_9-NOT: FNUZ
  // V0_10: tensor<f8E4M3FNUZ>
  // V0_10: tensor<f8E5M2FNUZ>
  %1 = stablehlo.convert %x : (tensor<f32>) -> tensor<f8E4M3FNUZ>
  %2 = stablehlo.convert %x : (tensor<f32>) -> tensor<f8E5M2FNUZ>
  // V0_10-NOT: B11
  // V0_11: tensor<f8E4M3B11FNUZ>
  %3 = stablehlo.convert %x : (tensor<f32>) -> tensor<f8E4M3B11FNUZ>
  // V1_1-NOT: i2>
  // V1_2: tensor<i2>
  // V1_2: tensor<ui2>
  %4 = stablehlo.convert %x : (tensor<f32>) -> tensor<i2>
  %5 = stablehlo.convert %x : (tensor<f32>) -> tensor<ui2>
  // V1_6-NOT: {{f8E4M3>|f8E3M4}}
  // V1_7: tensor<f8E4M3>
  // V1_7: tensor<f8E3M4>
  %6 = stablehlo.convert %x : (tensor<f32>) -> tensor<f8E4M3>
  %7 = stablehlo.convert %x : (tensor<f32>) -> tensor<f8E3M4>
  // V1_7-NOT: {{f4E|f6E|f8E8}}
  // V1_8: tensor<f4E2M1FN>
  // V1_8: tensor<f6E2M3FN>
  // V1_8: tensor<f6E3M2FN>
  // V1_8: tensor<f8E8M0FNU>
  %8 = stablehlo.convert %x : (tensor<f32>) -> tensor<f4E2M1FN>
  %9 = stablehlo.convert %x : (tensor<f32>) -> tensor<f6E2M3FN>
  %10 = stablehlo.convert %x : (tensor<f32>) -> tensor<f6E3M2FN>
  %11 = stablehlo.convert %x : (tensor<f32>) -> tensor<f8E8M0FNU>
  return
}

// CHECK-LABEL: func.func @promotion(
// V0_16: "stablehlo.convert"(%arg0) : (tensor<4xf16>) -> tensor<4xf32>
// V0_17-NOT: stablehlo.convert
func.func @promotion(%x: tensor<4xf16>, %v: tensor<f16>) -> tensor<f32> {
  %0 = stablehlo.reduce(%x init: %v) across dimensions = [0] : (tensor<4xf16>, tensor<f16>) -> tensor<f32>
    reducer(%a: tensor<f32>, %b: tensor<f32>) {
      %sum = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %sum : tensor<f32>
    }
  return %0 : tensor<f32>
}

// CHECK-LABEL: func.func @per_axis(
// V0_17-NOT: !quant
// V0_18: !quant.uniform<i8:f32:0
func.func @per_axis(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.uniform_quantize %x : (tensor<2xf32>) -> tensor<2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>
  %1 = stablehlo.uniform_dequantize %0 : (tensor<2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

func.func private @body(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}

// CHECK-LABEL: func.func @composite(
// V0_18: "func.call"(%arg0) {callee = @body}
// V0_19: "stablehlo.composite"
func.func @composite(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.composite "my.op" %x {decomposition = @body} : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: func.func @batching(
// V1_0-NOT: batching_dims
// V1_0: "stablehlo.iota"
// V1_0-NOT: batching_dims
// V1_1: operand_batching_dims = [0]
// V1_1: input_batching_dims = [0]
func.func @batching(%x: tensor<2x3xf32>, %i: tensor<2x1xi32>) -> tensor<2x3xf32> {
  %0 = "stablehlo.gather"(%x, %i) {dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [1], operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 1>, slice_sizes = array<i64: 1, 1>} : (tensor<2x3xf32>, tensor<2x1xi32>) -> tensor<2xf32>
  %outer = stablehlo.constant dense<2.0> : tensor<f32>
  %1 = "stablehlo.scatter"(%x, %i, %0) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %scaled = stablehlo.multiply %b, %outer : tensor<f32>
    stablehlo.return %scaled : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [1], input_batching_dims = [0], scatter_indices_batching_dims = [0], scatter_dims_to_operand_dims = [1], index_vector_dim = 1>} : (tensor<2x3xf32>, tensor<2x1xi32>, tensor<2xf32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// CHECK-LABEL: func.func @calls(
func.func @calls(%x: tensor<2x2xf32>, %w: tensor<2xui32>) {
  // V1_2: <{backend_config = "", call_target_name = "mine"}> {mhlo.backend_config = {n = 1 : i32}}
  // V1_3: <{api_version = 4 : i32, backend_config = {n = 1 : i32}, call_target_name = "mine"}>
  stablehlo.custom_call @mine(%x) {api_version = 4 : i32, backend_config = {n = 1 : i32}} : (tensor<2x2xf32>) -> ()
  // V1_2: "lapack_sgetrf"
  // V1_3: "lapack_sgetrf_ffi"
  %0:3 = stablehlo.custom_call @lapack_sgetrf_ffi(%x) {mhlo.backend_config = {}} : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xi32>, tensor<i32>)
  // V1_2: "stablehlo.triangular_solve"
  // V1_3: "lapack_strsm_ffi"
  %1 = stablehlo.custom_call @lapack_strsm_ffi(%x, %x) {mhlo.backend_config = {diag = 78 : ui8, side = 76 : ui8, trans_x = 78 : ui8, uplo = 76 : ui8}} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  // V1_2-NOT: threefry
  // V1_3: "cu_threefry2x32_ffi"
  %2:2 = stablehlo.custom_call @cu_threefry2x32_ffi(%w, %w, %w, %w) {mhlo.backend_config = {}} : (tensor<2xui32>, tensor<2xui32>, tensor<2xui32>, tensor<2xui32>) -> (tensor<2xui32>, tensor<2xui32>)
  return
}

// CHECK-LABEL: func.func @tan(
// V1_3-NOT: {{stablehlo.tan|result_accuracy}}
// V1_3: "stablehlo.divide"
// V1_4: "stablehlo.tan"
func.func @tan(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.tan %x : tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: func.func @algorithm(
// V1_5: "stablehlo.reduce_precision"(%arg0) <{exponent_bits = 8 : i32, mantissa_bits = 10 : i32}>
// V1_5-NOT: algorithm
// V1_6: algorithm = #stablehlo.dot_algorithm<lhs_precision_type = tf32
func.func @algorithm(%x: tensor<2xf32>) -> tensor<f32> {
  %0 = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0], algorithm = <lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false> : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: func.func @accuracy(
func.func @accuracy(%x: tensor<f32>) -> tensor<f32> {
  // V1_8: "stablehlo.exponential"(%arg0) :
  // V1_9: "stablehlo.exponential"(%arg0) <{result_accuracy
  %0 = stablehlo.exponential %x {result_accuracy = #stablehlo.result_accuracy<mode = #stablehlo.result_accuracy_mode<HIGHEST>>} : tensor<f32>
  // V1_9: "stablehlo.log"(%0) :
  // V1_10: "stablehlo.log"(%0) <{result_accuracy
  %1 = stablehlo.log %0 {result_accuracy = #stablehlo.result_accuracy<mode = #stablehlo.result_accuracy_mode<HIGHEST>>} : tensor<f32>
  return %1 : tensor<f32>
}

// CHECK-LABEL: func.func @pairs(
// V1_11: {_xla_send_recv_source_target_pairs = "{{[{][{]0,1},[{]1,2[}][}]}}"}
// V1_12: source_target_pairs = dense<{{\[}}[0, 1], [1, 2]]>
func.func @pairs(%x: tensor<f32>, %t: !stablehlo.token) -> !stablehlo.token {
  %0 = "stablehlo.send"(%x, %t) {channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, source_target_pairs = dense<[[0, 1], [1, 2]]> : tensor<2x2xi64>} : (tensor<f32>, !stablehlo.token) -> !stablehlo.token
  return %0 : !stablehlo.token
}

// CHECK-LABEL: func.func @regions(
// V1_13: "func.call"(%arg0) <{callee = @body}>
// V1_14: "stablehlo.composite"
func.func @regions(%x: tensor<f32>) -> tensor<f32> {
  %0 = "stablehlo.composite"(%x) ({
  ^bb0(%a: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) {name = "my.op", decomposition = @body} : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: func.func @async(
// V1_14-NEXT: "stablehlo.slice"(%arg0)
// V1_14-NEXT: return
// V1_15: "stablehlo.async_start"
func.func @async(%x: tensor<4xf32>) -> tensor<2xf32> {
  %0 = "stablehlo.async_start"(%x) ({
  ^bb0(%a: tensor<4xf32>):
    %part = stablehlo.slice %a [0:2] : (tensor<4xf32>) -> tensor<2xf32>
    stablehlo.return %part : tensor<2xf32>
  }) : (tensor<4xf32>) -> !stablehlo.future<tensor<2xf32>>
  %1 = "stablehlo.async_done"(%0) : (!stablehlo.future<tensor<2xf32>>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

// No version has these.
// CHECK-LABEL: func.func @always(
// V1_16-NOT: {{chlo|dense_resource}}
// V1_16: dense<[1.000000e+00, 2.000000e+00]>
// V1_16: "stablehlo.multiply"
func.func @always() -> tensor<2xf32> {
  %0 = stablehlo.constant dense_resource<weights> : tensor<2xf32>
  %1 = chlo.square %0 : tensor<2xf32> -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

{-# dialect_resources: {builtin: {weights: "0x040000000000803F00000040"}} #-}
