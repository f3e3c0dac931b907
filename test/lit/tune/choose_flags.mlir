// RUN: irkit-opt --choose-flags %s | FileCheck %s
// RUN: irkit-opt --choose-flags=targets=cpu:riscv64 %s | FileCheck %s --check-prefix=NONE
// RUN: sed 's/f32/bf16/g' %s | irkit-opt --choose-flags | FileCheck %s --check-prefix=NONE
// RUN: irkit-compile %s --disable-pass=tile-contractions --print-flags | FileCheck %s --check-prefix=PRINTED

// CHECK: irkit.flags = {{.*}}"iree-opt-data-tiling" = ["true"
// NONE-NOT: irkit.flags
// PRINTED: --iree-opt-data-tiling=true {{.*}}large matmuls of f32 are left to IREE
func.func @main(%x: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : (tensor<256x256xf32>, tensor<256x256xf32>) -> tensor<256x256xf32>
  return %0 : tensor<256x256xf32>
}
