// RUN: irkit-opt --custom-call-lower %s | FileCheck %s --check-prefixes=CHECK,IREE --implicit-check-not=custom_call
// RUN: irkit-opt --custom-call-lower=to=cpu %s | FileCheck %s --check-prefixes=CHECK,CPU,XLA
// RUN: irkit-opt --custom-call-lower=to=cuda %s | FileCheck %s --check-prefixes=CHECK,CUDA,XLA
// RUN: irkit-opt --custom-call-lower=to=rocm %s | FileCheck %s --check-prefixes=CHECK,ROCM,XLA
// RUN: not irkit-opt --custom-call-lower=to=tpu %s 2>&1 | FileCheck %s --check-prefix=ERROR

// ERROR: error: --custom-call-lower lowers to one of iree, cpu, cuda, rocm, not to 'tpu'

// CHECK-LABEL: func @cholesky
// IREE: "flow.dispatch"{{.*}}@potrf_
// CPU: @lapack_spotrf_ffi(%arg0) {{.*}}uplo = 76 : ui8{{.*}}operand_layouts = [dense<[0, 1]>{{.*}}operand_index = 0
// CUDA: @cusolver_potrf_ffi(%arg0) {{.*}}lower = true
// ROCM: @hipsolver_potrf_ffi(%arg0) {{.*}}lower = true
// CHECK-NOT: stablehlo.cholesky
// CHECK: stablehlo.select
func.func @cholesky(%a: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %0 = stablehlo.cholesky %a, lower = true : tensor<3x3xf32>
  return %0 : tensor<3x3xf32>
}

// CHECK-LABEL: func @from_a_tpu
// IREE: "flow.dispatch"{{.*}}@geqrf_
// CPU: @lapack_dgeqrf_ffi
// CUDA: @cusolver_geqrf_ffi
// ROCM: @hipsolver_geqrf_ffi
// CHECK-NOT: get_tuple_element
func.func @from_a_tpu(%a: tensor<4x2xf64>) -> tensor<2xf64> {
  %0 = stablehlo.custom_call @Qr(%a) : (tensor<4x2xf64>) -> tuple<tensor<4x2xf64>, tensor<2xf64>>
  %1 = stablehlo.get_tuple_element %0[1] : (tuple<tensor<4x2xf64>, tensor<2xf64>>) -> tensor<2xf64>
  return %1 : tensor<2xf64>
}

// CHECK-LABEL: func @threefry
// IREE: stablehlo.shift_left
// CPU: stablehlo.shift_left
// CUDA-NEXT: @cu_threefry2x32_ffi(%arg0, %arg0, %arg0, %arg0) {mhlo.backend_config = {}}
// ROCM-NEXT: @hip_threefry2x32_ffi
func.func @threefry(%x: tensor<2xui32>) -> tensor<2xui32> {
  %0:2 = stablehlo.custom_call @cu_threefry2x32_ffi(%x, %x, %x, %x) {mhlo.backend_config = {}}
    : (tensor<2xui32>, tensor<2xui32>, tensor<2xui32>, tensor<2xui32>) -> (tensor<2xui32>, tensor<2xui32>)
  return %0#0 : tensor<2xui32>
}

// CHECK-LABEL: func @known_to_xla
// IREE-NEXT: chlo.erf
// XLA-NEXT: stablehlo.custom_call @mhlo.erf
func.func @known_to_xla(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.custom_call @mhlo.erf(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: func @pinned_and_fused
// IREE-NEXT: stablehlo.negate %arg0
// IREE-NOT: @negated
func.func @pinned_and_fused(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.custom_call @Pin(%x) : (tensor<2xf32>) -> memref<2xf32>
  %1 = stablehlo.custom_call @Unpin(%0) : (memref<2xf32>) -> tensor<2xf32>
  %2 = stablehlo.custom_call @fused(%1) {called_computations = [@negated]} : (tensor<2xf32>) -> tensor<2xf32>
  return %2 : tensor<2xf32>
}

func.func private @negated(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.negate %x : tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: func @untouched
// CHECK-NEXT: stablehlo.add %arg0, %arg0
// CHECK-NEXT: return
func.func @untouched(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.add %x, %x : tensor<2xf32>
  return %0 : tensor<2xf32>
}
