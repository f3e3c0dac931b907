// The manual's example, and its own test.
// DEFINE: %{example} = %S/../../../examples/plugin/my_pass
// RUN: irkit-opt --load-pass-plugin=%{example}.py --expand-square %{example}.mlir | FileCheck %{example}.mlir
