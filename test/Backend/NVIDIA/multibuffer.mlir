// DEFINE: %{stage} = qgemm-opt --qnvidia-multibuffer | FileCheck %s
// RUN: sed s/COPY/plain/ %s | %{stage} -DLHS= -DRHS=' {' -DSCALE=
// RUN: sed s/COPY/cp.async/ %s | %{stage} -DLHS=' by async' -DRHS=' by async {' \
// RUN:   -DSCALE=' by async'
// RUN: sed s/COPY/tma/ %s | %{stage} -DLHS=' by bulk {loose_rows}' \
// RUN:   -DRHS=' by bulk {loose_rows, ' -DSCALE=' by async'
// RUN: sed s/COPY/tma,cluster=2/ %s | %{stage} -DLHS=' by multicast {loose_rows}' \
// RUN:   -DRHS=' by bulk {loose_rows, ' -DSCALE=' by async'

// Each load gets a buffer of three stages. Data is copied as bytes.
// CHECK-LABEL: @product
// CHECK-DAG: %[[PIPELINE:.*]] = qtile.pipeline 3
// CHECK-DAG: qtile.alloc 24576 align 1024 : <3>
// CHECK-DAG: qtile.alloc 12288 align 1024 : <3>
// CHECK-DAG: qtile.alloc 768 align {{[0-9]+}} : <3>
// CHECK: scf.for
// CHECK: qtile.producer_acquire %[[PIPELINE]]
// CHECK-DAG: qtile.store {{.*}}][[LHS]] : vector<64x128xi8>
// CHECK-DAG: qtile.store {{.*}}][[RHS]]weights} : vector<32x128xi8>
// CHECK-DAG: qtile.store {{.*}}][[SCALE]] : vector<64x1xf32>
// CHECK: qtile.producer_commit %[[PIPELINE]]
// CHECK: qtile.consumer_wait %[[PIPELINE]]
// CHECK-DAG: %[[SLOT:.*]] = qtile.view {{.*}}[%c64{{.*}}swizzle = 128
// CHECK-DAG: %[[A:.*]] = qtile.load %[[SLOT]][{{.*}} -> vector<64x128xf8E5M2>
// CHECK-DAG: %[[W:.*]] = qtile.load {{.*}} -> vector<32x128xf8E5M2>
// CHECK: qtile.dot {{.*}} %[[A]], %[[W]] :
// CHECK: qtile.consumer_release %[[PIPELINE]]
// CHECK: scf.yield

!codes = !qtile.view<f8E5M2>
!sum = vector<64x32xf32>
func.func @product(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %c128 = arith.constant 128 : index
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !codes
  %floats = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {
      schedule = #qtile.schedule<"v1:instruction=wgmma,tile=64x32x128,warps=4x1,stages=3,copy=COPY">} {
    %zero = arith.constant dense<0.0> : !sum
    %d = scf.for %k = %i to %n step %c128 iter_args(%sum = %zero) -> !sum {
      %a = qtile.load %v[%i, %k] : !codes -> vector<64x128xf8E5M2>
      %rows = qtile.load %floats[%i, %k] {block = #qgemm.block<1x128>}
          : !qtile.view<f32> -> vector<64x1xf32>
      %w = qtile.load %v[%i, %k] {weights} : !codes -> vector<32x128xf8E5M2>
      %scale = vector.broadcast %rows : vector<64x1xf32> to !sum
      %partial = qtile.dot #qnvidia.wgmma<32, f8E5M2, f8E5M2, f32> %a, %w
          : vector<64x128xf8E5M2>, vector<32x128xf8E5M2> -> !sum
      %next = vector.fma %scale, %partial, %sum : !sum
      scf.yield %next : !sum
    }
    qtile.store %d, %floats[%i, %i] : !sum, !qtile.view<f32>
  }
  return
}

// Prepacked weights keep their order: 64x128 of them are 4 rows of 1024 bytes, which TMA
// takes in units of 8. Of their scales only the distinct ones are copied, and decoded.
// CHECK-LABEL: @prepacked
// CHECK: qtile.require "the number of bytes in a row {{.*}}, %c2147418112]
// CHECK-DAG: qtile.store {{.*}}][[RHS]]weights} : vector<4x128xi64>
// CHECK-DAG: qtile.store {{.*}}][[SCALE]] {weights} : vector<64x4xf8E8M0FNU>
// CHECK: qtile.consumer_wait
// CHECK: %[[SLOT:.*]] = qtile.view {{.*}}[r/16, c/64, r mod 16, c mod 64]{{.*}}scratch
// CHECK: qtile.load %[[SLOT]][{{.*}} -> vector<64x128xf4E2M1FN>
// CHECK: %[[ENTRIES:.*]] = qtile.load {{.*}} -> vector<64x4xf8E8M0FNU>
// CHECK: %[[DECODED:.*]] = qtile.decode signed %[[ENTRIES]]
// CHECK: qtile.repeat %[[DECODED]] : vector<64x4xbf16> -> vector<64x128xbf16>

// Unless they are swapped to be its first operand, wgmma needs them row by row.
// RUN: sed -e s/COPY/tma/ -e s/swap=yes/swap=no/ %s | %{stage} --check-prefix=ROW-MAJOR
// ROW-MAJOR-LABEL: @prepacked
// ROW-MAJOR: qtile.store {{.*}}] {weights} : vector<64x128xf4E2M1FN>
!weights = vector<64x128xbf16>
func.func @prepacked(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %c128 = arith.constant 128 : index
  %va = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<bf16>
  %vw = qtile.view %p[%n, %n] stride %stride
      {order = #qgemm.layout<(r, c) -> [r/16, c/64, r mod 16, c mod 64]>}
      : !llvm.ptr -> !qtile.view<f4E2M1FN>
  %vs = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f8E8M0FNU>
  %vd = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {
      schedule = #qtile.schedule<"v1:instruction=wgmma,tile=16x64x128,warps=1x4,swap=yes,copy=COPY">} {
    %zero = arith.constant dense<0.0> : vector<16x64xf32>
    %d = scf.for %k = %i to %n step %c128 iter_args(%sum = %zero) -> vector<16x64xf32> {
      %a = qtile.load %va[%i, %k] : !qtile.view<bf16> -> vector<16x128xbf16>
      %codes = qtile.load %vw[%i, %k] {weights} : !qtile.view<f4E2M1FN> -> vector<64x128xf4E2M1FN>
      %powers = qtile.load %vs[%i, %k] {block = #qgemm.block<1x32>, weights}
          : !qtile.view<f8E8M0FNU> -> vector<64x128xf8E8M0FNU>
      %values = qtile.decode signed %codes : vector<64x128xf4E2M1FN> to !weights
      %scales = qtile.decode signed %powers : vector<64x128xf8E8M0FNU> to !weights
      %w = arith.mulf %values, %scales : !weights
      %partial = qtile.dot #qnvidia.wgmma<16, bf16, bf16, f32> %a, %w
          : vector<16x128xbf16>, !weights -> vector<16x64xf32>
      %next = arith.addf %partial, %sum : vector<16x64xf32>
      scf.yield %next : vector<16x64xf32>
    }
    qtile.store %d, %vd[%i, %i] : vector<16x64xf32>, !qtile.view<f32>
  }
  return
}
