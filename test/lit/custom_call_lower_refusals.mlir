// RUN: irkit-opt --custom-call-lower --verify-diagnostics %s

func.func @main(%x: tensor<2xf32>, %a: tensor<2x2xf32>) {
  // expected-error @+1 {{custom call 'mine' has no lowering; register one with @irkit.lowering('mine')}}
  %0 = stablehlo.custom_call @mine(%x) : (tensor<2xf32>) -> tensor<2xf32>
  // expected-error @+1 {{holds a vendor's kernel}}
  %1 = stablehlo.custom_call @tpu_custom_call(%x) : (tensor<2xf32>) -> tensor<2xf32>
  // expected-error @+1 {{selects 3 elements from axis 0 of tensor<2xf32>}}
  %2:2 = stablehlo.custom_call @mhlo.topk(%x) {mhlo.attributes = {k = 3}} : (tensor<2xf32>) -> (tensor<3xf32>, tensor<3xi32>)
  // expected-error @+1 {{must have four operands of one ui32 type}}
  %3:2 = stablehlo.custom_call @cu_threefry2x32_ffi(%x, %x, %x, %x)
    : (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>)
  // expected-error @+1 {{computes its descriptor}}
  %4 = stablehlo.custom_call @ducc_fft(%x, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  // expected-error @+1 {{which has too few axes}}
  %5:2 = stablehlo.custom_call @lapack_sgeqrf_ffi(%x) : (tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>)
  // expected-error @+1 {{must have row-major layouts}}
  %6 = stablehlo.custom_call @cusolver_syrk_ffi(%a, %a, %a, %a) {
    operand_layouts = [dense<[0, 1]> : tensor<2xindex>, dense<[1, 0]> : tensor<2xindex>,
                       dense<[1, 0]> : tensor<2xindex>, dense<[1, 0]> : tensor<2xindex>],
    result_layouts = [dense<[1, 0]> : tensor<2xindex>]
  } : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}
