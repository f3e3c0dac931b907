// One run lists everything that cannot be compiled, whichever pass finds it.
// RUN: irkit-opt --prepare-for-iree=target=metal --split-input-file --verify-diagnostics %s -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=sdy < %t.mlir
// RUN: iree-compile %t.mlir --iree-hal-target-device=local --iree-hal-local-target-device-backends=vmvx -o %t.vmfb
// RUN: iree-run-module --module=%t.vmfb --device=local-sync --input=2x2xf32=4,2,2,10 | FileCheck %s --check-prefix=RESULT

// CHECK: func @main
// CHECK-NOT: stablehlo.cholesky
// RESULT: 2x2xf32=[2 0][1 3]
sdy.mesh @mesh = <["d"=1]>
func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %0 = sdy.sharding_constraint %x <@mesh, [{"d"}, {}]> : tensor<2x2xf32>
  %1 = stablehlo.cholesky %0, lower = true : tensor<2x2xf32>
  return %1 : tensor<2x2xf32>
}

// -----

func.func private @elsewhere(tensor<f32>) -> tensor<f32>
func.func @main(%x: tensor<f32>, %token: !stablehlo.token) -> (tensor<f32>, !stablehlo.token) {
  // expected-error @+1 {{custom call 'first'}}
  %0 = stablehlo.custom_call @first(%x) : (tensor<f32>) -> tensor<f32>
  // expected-error @+1 {{'acme.op' op is of a dialect that IREE does not compile}}
  %1 = "acme.op"(%0) : (tensor<f32>) -> tensor<f32>
  // expected-error @+1 {{custom call 'second'}}
  %2 = stablehlo.custom_call @second(%1) : (tensor<f32>) -> tensor<f32>
  // expected-error @+1 {{calls @elsewhere, which has no body}}
  %3 = call @elsewhere(%2) : (tensor<f32>) -> tensor<f32>
  // expected-error @+1 {{'stablehlo.outfeed' op exchanges data with a host}}
  %4 = "stablehlo.outfeed"(%3, %token) : (tensor<f32>, !stablehlo.token) -> !stablehlo.token
  return %3, %4 : tensor<f32>, !stablehlo.token
}
