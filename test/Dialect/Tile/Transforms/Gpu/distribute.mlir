// RUN: qgemm-opt %s --qtile-distribute | FileCheck %s --implicit-check-not=qtile.load \
// RUN:   --implicit-check-not=qtile.store --implicit-check-not=qtile.dot \
// RUN:   --implicit-check-not='qtile.mma #'

!codes = !qtile.view<f8E5M2>
!floats = !qtile.view<f32>

// CHECK-LABEL: @elementwise
// CHECK: nvvm.read.ptx.sreg.tid.x
// CHECK: %[[X:.*]] = qtile.read {{.*}} <[c mod 8]>
// CHECK: %[[Y:.*]] = arith.negf %[[X]] : vector<8xf32>
// CHECK: qtile.write %[[Y]],
func.func @elementwise(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !floats
  qtile.kernel attributes {schedule = "v1:tile=4x256x1,vector=1x8,warps=4x1"} {
    %x = qtile.load %v[%i, %i] : !floats -> vector<4x256xf32>
    %y = arith.negf %x : vector<4x256xf32>
    qtile.store %y, %v[%i, %i] : vector<4x256xf32>, !floats
  }
  return
}

// A warp has 16x16 of the tile: two instructions wide, and two deep. Both
// columns use the same lhs, and the loop carries 8 sums a thread.
// CHECK-LABEL: @mma_sync
// CHECK: scf.for {{.*}} -> (vector<8xf32>)
// CHECK: %[[A:.*]] = qtile.read_matrices {{.*}} -> vector<16xf8E5M2>
// CHECK-COUNT-2: qtile.mma #qtile.mma_sync<f8E5M2, f8E5M2> %[[A]],
// CHECK-COUNT-2: qtile.mma #qtile.mma_sync
// CHECK: arith.addf {{.*}} : vector<8xf32>
// CHECK: scf.yield
// CHECK: qtile.write
func.func @mma_sync(%p: !llvm.ptr, %shared: !llvm.ptr<3>, %stride: i64, %n: index, %i: index) {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !floats
  %slot = qtile.view %shared[%n, %n] stride %stride {scratch} : !llvm.ptr<3> -> !codes
  qtile.kernel attributes {schedule = "v1:instruction=mma.sync,tile=32x32x64,warps=2x2"} {
    %zero = arith.constant dense<0.0> : vector<32x32xf32>
    %d = scf.for %k = %i to %n step %n iter_args(%sum = %zero) -> vector<32x32xf32> {
      %a = qtile.load %slot[%i, %i] : !codes -> vector<32x64xf8E5M2>
      %w = qtile.load %slot[%n, %i] : !codes -> vector<32x64xf8E5M2>
      %partial = qtile.dot #qtile.mma_sync<f8E5M2, f8E5M2> %a, %w
          : vector<32x64xf8E5M2>, vector<32x64xf8E5M2> -> vector<32x32xf32>
      %next = arith.addf %partial, %sum : vector<32x32xf32>
      scf.yield %next : vector<32x32xf32>
    }
    qtile.store %d, %v[%i, %i] : vector<32x32xf32>, !floats
  }
  return
}

// The operands stay in shared memory, and the sums are in flight until the end.
// CHECK-LABEL: @wgmma
// CHECK-NOT: qtile.read_matrices
// CHECK: qtile.descriptor
// CHECK-COUNT-2: qtile.mma #qtile.wgmma{{.*}} : i64, i64 -> !qtile.in_flight<vector<48xf32>>
// CHECK: qtile.mma_finish {{.*}} -> vector<48xf32>
// CHECK: qtile.write
func.func @wgmma(%p: !llvm.ptr, %shared: !llvm.ptr<3>, %stride: i64, %n: index, %i: index) {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !floats
  %slot = qtile.view %shared[%n, %n] stride %stride {scratch} : !llvm.ptr<3> -> !codes
  qtile.kernel attributes {schedule = "v1:instruction=wgmma,tile=64x96x64,warps=4x1"} {
    %a = qtile.load %slot[%i, %i] : !codes -> vector<64x64xf8E5M2>
    %w = qtile.load %slot[%n, %i] : !codes -> vector<96x64xf8E5M2>
    %d = qtile.dot #qtile.wgmma<96, f8E5M2, f8E5M2> %a, %w
        : vector<64x64xf8E5M2>, vector<96x64xf8E5M2> -> vector<64x96xf32>
    qtile.store %d, %v[%i, %i] : vector<64x96xf32>, !floats
  }
  return
}
