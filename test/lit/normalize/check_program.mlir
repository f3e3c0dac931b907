// RUN: irkit-opt --check-program --split-input-file --verify-diagnostics %s | FileCheck %s

// A function that is called twice is no cycle.
// CHECK-LABEL: func @twice
func.func @twice() {
  call @leaf() : () -> ()
  call @leaf() : () -> ()
  return
}
func.func private @leaf() { return }

// -----

// expected-error @unknown {{the module has no public function}}
func.func private @hidden() { return }

// -----

func.func @itself() {
  // expected-error @+1 {{is recursive (@itself -> @itself)}}
  call @itself() : () -> ()
  return
}

// -----

func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = call @ping(%x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
func.func private @ping(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.composite "my.pong" %x {decomposition = @pong} : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
func.func private @pong(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{is recursive (@ping -> @pong -> @ping)}}
  %0 = call @ping(%x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
