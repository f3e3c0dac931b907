// RUN: irkit-opt --widen-carried %s | FileCheck %s
// RUN: irkit-opt --widen-carried=targets=cpu %s | FileCheck %s --check-prefix=CPU

// CPU: scf.for {{.*}} -> (f32, index)
"stream.executable"() ({
  builtin.module {
    // CHECK-LABEL: func @kernel(
    // CHECK: scf.for {{.*}} -> (i64, index)
    // CHECK: arith.addf
    // CHECK-NOT: scf.yield {{.*}} f32
    func.func @kernel(%n: index, %x: f32) -> f32 {
      %0:2 = scf.for %i = %n to %n step %n iter_args(%sum = %x, %last = %n) -> (f32, index) {
        %more = arith.addf %sum, %x : f32
        scf.yield %more, %i : f32, index
      }
      return %0#0 : f32
    }
  }
}) {sym_name = "kernel"} : () -> ()

// CHECK-LABEL: func @host(
// CHECK-NEXT: scf.for {{.*}} -> (f32)
func.func @host(%n: index, %x: f32) -> f32 {
  %0 = scf.for %i = %n to %n step %n iter_args(%sum = %x) -> (f32) {
    %more = arith.addf %sum, %x : f32
    scf.yield %more : f32
  }
  return %0 : f32
}
