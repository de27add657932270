// DEFINE: %{select} = qgemm-opt %t/ternary.mlir --qtile-select-schedules
// RUN: split-file %s %t
// RUN: %{select}=target=generic | FileCheck %s --check-prefix=CPU -DUSE=dot4
// RUN: %{select}=target=avx2 | FileCheck %s --check-prefix=CPU -DUSE=vpmaddubsw
// RUN: %{select}=target=avx-vnni | FileCheck %s --check-prefix=CPU -DUSE=vpdpbusd
// RUN: %{select}=target=avx512-vnni | FileCheck %s --check-prefix=CPU -DUSE=vpdpbusd

// Prepacked weights stream through the registers.
// CPU: qtile.kernel {{.*}}instruction=[[USE]],{{.*}}copy=direct
// CPU: qtile.scaled_dot {{.*}}instruction = #qtile.[[USE]]<

// DEFINE: %{fp8} = sed -e s/ELEMENT/f8E4M3FN/g -e s/BLOCK/1x128/ %S/Inputs/product.mlir
// RUN: %{fp8} -e s/HINT/v1:tile=64x96x128,stages=2/ \
// RUN:   | qgemm-opt --qtile-select-schedules=target=sm_90a \
// RUN:   | FileCheck %s --check-prefixes=GPU,HINTED -DUSE=wgmma -DCOPY=tma \
// RUN:     --implicit-check-not=qgemm.schedule --implicit-check-not=qtile.kernel
// RUN: %{fp8} -e s/HINT/v1:tile=64x64x128/ | qgemm-opt --qtile-select-schedules=target=sm_89 \
// RUN:   | FileCheck %s --check-prefix=GPU -DUSE=mma.sync -DCOPY=cp.async

// A tile settles the kernel. The copy engines need alignment, so there is a second that does
// without them.
// GPU: qtile.kernel {{.*}}instruction=[[USE]],{{.*}}copy=[[COPY]],{{.*}}aligned to 16 bytes
// HINTED-SAME: tile=64x96x128,{{.*}}stages=2,
// HINTED: qtile.scaled_dot {{.*}}#qtile.wgmma<96,
// GPU: else
// GPU: qtile.kernel {{.*}}instruction=[[USE]],{{.*}}copy=plain

// The kernel for unaligned rows sums in the same steps, so it gives the same bytes.
// RUN: %{fp8} -e s/HINT/v1:tile=64x64x64/ | qgemm-opt --qtile-select-schedules=target=sm_89 \
// RUN:   | FileCheck %s --check-prefix=ALIKE
// ALIKE: qtile.kernel {{.*}}copy=cp.async{{.*}}step=64,
// ALIKE: qtile.kernel {{.*}}copy=plain{{.*}}step=64,

// Without one, the number of rows chooses among several.
// RUN: %{fp8} -e s/HINT// | qgemm-opt --qtile-select-schedules=target=sm_90a \
// RUN:   | FileCheck %s --check-prefix=ROWS
// ROWS: qtile.kernel {{.*}}M <= {{.*}}aligned to 16 bytes
// ROWS: qtile.kernel {{.*}}aligned to 16 bytes
// ROWS: qtile.kernel {{.*}}copy=plain

// With swapped operands, the instruction's columns are the tile's rows.
// RUN: %{fp8} -e s/HINT/v1:tile=24x64x128/ | qgemm-opt --qtile-select-schedules=target=sm_90a \
// RUN:   | FileCheck %s --check-prefix=SWAPPED
// SWAPPED: qtile.kernel {{.*}}tile=24x64x128,{{.*}}swap=yes
// SWAPPED: qtile.scaled_dot {{.*}}#qtile.wgmma<24,

// Tensor cores multiply in the fastest of their types that holds both sides.
// DEFINE: %{element} = i8
// DEFINE: %{target} = sm_80
// DEFINE: %{type} = sed -e s/ELEMENT/%{element}/g -e s/BLOCK/1x128/ -e s/HINT/v1:tile=64x64x128/ \
// DEFINE:   %S/Inputs/product.mlir | qgemm-opt --qtile-select-schedules=target=%{target} \
// DEFINE:   | FileCheck %s --check-prefix=TYPE
// RUN: %{type} -DTYPES='i8, i8, i32'
// REDEFINE: %{element} = f8E4M3FN
// RUN: %{type} -DTYPES='bf16, bf16, f32'
// REDEFINE: %{target} = sm_89
// RUN: %{type} -DTYPES='f8E4M3FN, f8E4M3FN, f32'
// REDEFINE: %{element} = f8E4M3FNUZ
// RUN: %{type} -DTYPES='bf16, bf16, f32'
// TYPE: qtile.scaled_dot {{.*}}#qtile.mma_sync<[[TYPES]]>

// Full bytes of weights would saturate vpmaddubsw. Row-major weights are
// always staged.
// RUN: sed -e s/ELEMENT/i8/g -e 's/BLOCK/1x*/' -e s/HINT// %S/Inputs/product.mlir \
// RUN:   | qgemm-opt --qtile-select-schedules=target=avx2 \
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
