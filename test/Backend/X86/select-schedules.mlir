// DEFINE: %{select} = qgemm-opt %t/ternary.mlir --qtile-set-target
// RUN: split-file %s %t
// RUN: %{select}=target=generic --qtile-select-schedules \
// RUN:   | FileCheck %s --check-prefix=CPU -DUSE=dot4
// RUN: %{select}=target=avx2 --qtile-select-schedules \
// RUN:   | FileCheck %s --check-prefix=CPU -DUSE=vpmaddubsw
// RUN: %{select}=target=avx-vnni --qtile-select-schedules \
// RUN:   | FileCheck %s --check-prefix=CPU -DUSE=vpdpbusd
// RUN: %{select}=target=avx512-vnni --qtile-select-schedules \
// RUN:   | FileCheck %s --check-prefix=CPU -DUSE=vpdpbusd

// Prepacked weights stream through the registers.
// CPU: qtile.kernel {{.*}}instruction=[[USE]],{{.*}}copy=direct
// CPU: qtile.scaled_dot {{.*}}instruction = #q{{generic|x86}}.[[USE]]<

// Full bytes of weights would saturate vpmaddubsw. Row-major weights are
// always staged.
// RUN: sed -e s/ELEMENT/i8/g -e 's/BLOCK/1x*/' -e s/HINT// %S/../Inputs/product.mlir \
// RUN:   | qgemm-opt --qtile-set-target=target=avx2 --qtile-select-schedules \
// RUN:   | FileCheck %s --check-prefix=PLAIN
// PLAIN-NOT: scf.if
// PLAIN: qtile.kernel {{.*}}instruction=vpmaddwd,{{.*}}copy=plain

//--- ternary.mlir
func.func @ternary(%p: !llvm.ptr, %stride: i64, %n: index) {
  %va = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i8>
  %vw = qtile.view %p[%n, %n] stride %stride
      {order = #qgemm.layout<(r, c) -> [r/64, c/16, r mod 64, c mod 4, c/4 mod 4]>}
      : !llvm.ptr -> !qtile.view<i2>
  %vd = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel {
    %a = qtile.as_tensor %va : !qtile.view<i8> -> tensor<?x?xi8>
    %w = qtile.as_tensor %vw : !qtile.view<i2> -> tensor<?x?xi2>
    %c = qtile.as_tensor %vd : !qtile.view<f32> -> tensor<?x?xf32>
    %d = qtile.scaled_dot lhs(%a : tensor<?x?xi8>) rhs(%w : tensor<?x?xi2> as ternary)
        into %c : tensor<?x?xf32> -> tensor<?x?xf32>
    qtile.materialize %d in %vd : tensor<?x?xf32>, !qtile.view<f32>
  }
  return
}
