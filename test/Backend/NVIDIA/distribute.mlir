// DEFINE: %{distribute} = qgemm-opt --qnvidia-distribute | FileCheck %s \
// DEFINE:   --implicit-check-not=qtile.load --implicit-check-not=qtile.store \
// DEFINE:   --implicit-check-not=qtile.dot --implicit-check-not='qtile.mma #' --check-prefixes
// RUN: sed s/STORE/plain/ %s | %{distribute} CHECK,LANES --implicit-check-not=cp.async.bulk
// RUN: sed s/STORE/tma/ %s | %{distribute} CHECK,TMA

!codes = !qtile.view<f8E5M2>
!floats = !qtile.view<f32>

// A run of f32 takes two stores, so neighbours trade to fill whole sectors with each.
// CHECK-LABEL: @elementwise
// CHECK: nvvm.read.ptx.sreg.tid.x
// CHECK: %[[X:.*]] = qtile.read {{.*}} <[c mod 8]>
// CHECK: %[[Y:.*]] = arith.negf %[[X]] : vector<8xf32>
// CHECK-COUNT-4: nvvm.shfl.sync
// CHECK: qtile.write {{.*}} <[c/8 mod 2, c mod 4]>
func.func @elementwise(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !floats
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:tile=4x256x1,vector=1x8,warps=4x1">} {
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
// CHECK: %[[A:.*]] = qnvidia.ldmatrix {{.*}} -> vector<16xf8E5M2>
// CHECK-COUNT-2: qtile.mma #qnvidia.mma.sync<f8E5M2, f8E5M2, f32> %[[A]],
// CHECK-COUNT-2: qtile.mma #qnvidia.mma.sync
// CHECK: arith.addf {{.*}} : vector<8xf32>
// CHECK: scf.yield
// CHECK: qtile.write
func.func @mma_sync(%p: !llvm.ptr, %shared: !llvm.ptr<3>, %stride: i64, %n: index, %i: index) {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !floats
  %slot = qtile.view %shared[%n, %n] stride %stride {scratch, swizzle = 64}
      : !llvm.ptr<3> -> !codes
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=mma.sync,tile=32x32x64,warps=2x2">} {
    %zero = arith.constant dense<0.0> : vector<32x32xf32>
    %d = scf.for %k = %i to %n step %n iter_args(%sum = %zero) -> vector<32x32xf32> {
      %a = qtile.load %slot[%i, %i] : !codes -> vector<32x64xf8E5M2>
      %w = qtile.load %slot[%n, %i] : !codes -> vector<32x64xf8E5M2>
      %partial = qtile.dot #qnvidia.mma.sync<f8E5M2, f8E5M2, f32> %a, %w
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
// CHECK-NOT: qnvidia.ldmatrix
// CHECK: qnvidia.wgmma_descriptor
// CHECK-COUNT-2: qtile.mma #qnvidia.wgmma{{.*}} : i64, i64 -> !qtile.in_flight<vector<48xf32>>
// CHECK: qtile.mma_finish {{.*}} -> vector<48xf32>
// CHECK: qtile.write
func.func @wgmma(%p: !llvm.ptr, %shared: !llvm.ptr<3>, %stride: i64, %n: index, %i: index) {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !floats
  %slot = qtile.view %shared[%n, %n] stride %stride {scratch, swizzle = 64}
      : !llvm.ptr<3> -> !codes
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=wgmma,tile=64x96x64,warps=4x1">} {
    %a = qtile.load %slot[%i, %i] : !codes -> vector<64x64xf8E5M2>
    %w = qtile.load %slot[%n, %i] : !codes -> vector<96x64xf8E5M2>
    %d = qtile.dot #qnvidia.wgmma<96, f8E5M2, f8E5M2, f32> %a, %w
        : vector<64x64xf8E5M2>, vector<96x64xf8E5M2> -> vector<64x96xf32>
    qtile.store %d, %v[%i, %i] : vector<64x96xf32>, !floats
  }
  return
}

// The weights come first, so they can be decoded in registers. The instruction's columns are
// then the tile's 8 rows, and a lane's neighbouring sums lie down a column.
// CHECK-LABEL: @swapped
// CHECK: %[[CODES:.*]] = qtile.read {{.*}} -> vector<16xi4>
// CHECK: qtile.decode signed %[[CODES]] : vector<16xi4> to vector<16xf8E4M3FN>
// CHECK: qtile.mma_begin
// CHECK: %[[A:.*]] = qnvidia.wgmma_descriptor
// CHECK: qtile.mma #qnvidia.wgmma{{.*}}, %[[A]], %{{.*}} : vector<4xi32>, i64 ->
// CHECK: qtile.write {{.*}} <[c/8 mod 2, r mod 2]>
func.func @swapped(%p: !llvm.ptr, %shared: !llvm.ptr<3>, %stride: i64, %n: index, %i: index) {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !floats
  %slot = qtile.view %shared[%n, %n] stride %stride {scratch, swizzle = 32}
      : !llvm.ptr<3> -> !codes
  %nibbles = qtile.view %shared[%n, %n] stride %stride {scratch} : !llvm.ptr<3> -> !qtile.view<i4>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=wgmma,tile=8x64x32,warps=1x4,swap=yes">} {
    %a = qtile.load %slot[%i, %i] : !codes -> vector<8x32xf8E5M2>
    %codes = qtile.load %nibbles[%i, %i] : !qtile.view<i4> -> vector<64x32xi4>
    %w = qtile.decode signed %codes : vector<64x32xi4> to vector<64x32xf8E4M3FN>
    %d = qtile.dot #qnvidia.wgmma<8, f8E4M3FN, f8E5M2, f32> %a, %w
        : vector<8x32xf8E5M2>, vector<64x32xf8E4M3FN> -> vector<8x64xf32>
    qtile.store %d, %v[%i, %i] : vector<8x64xf32>, !floats
  }
  return
}

// Each warp puts its 16x32 results in a buffer of its own. TMA must have read the last tile's
// before that, and this one's before the block ends. TMA writes 16 bytes at a time, so it takes
// only rows that end on such a boundary.
// CHECK-LABEL: @staged_store
// TMA: %[[MAP:.*]] = qnvidia.tensor_map {{.*}}box = array<i64: 16, 32>{{.*}}swizzle = 64
// CHECK: qtile.alloc 4096 align
// TMA: cp.async.bulk.wait_group.read 0
// CHECK: qtile.mma #qnvidia.wgmma
// CHECK-COUNT-2: qnvidia.stmatrix {{.*}} : vector<8xbf16>
// TMA: fence.proxy.async
// CHECK: nvvm.bar.warp.sync
// LANES: %[[CHUNK:.*]] = qtile.read {{.*}} <[c mod 8]>
// LANES: qtile.write %[[CHUNK]],
// TMA: arith.remui %arg3, %c8
// TMA: nvvm.elect.sync
// TMA: nvvm.cp.async.bulk.tensor.global.shared.cta %[[MAP]],
// TMA: nvvm.cp.async.bulk.commit.group
// TMA: cp.async.bulk.wait_group.read 0
func.func @staged_store(%p: !llvm.ptr, %shared: !llvm.ptr<3>, %stride: i64, %n: index, %i: index) {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<bf16>
  %slot = qtile.view %shared[%n, %n] stride %stride {scratch, swizzle = 32}
      : !llvm.ptr<3> -> !codes
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=wgmma,tile=64x32x32,warps=4x1,store=STORE">} {
    %a = qtile.load %slot[%i, %i] : !codes -> vector<64x32xf8E5M2>
    %w = qtile.load %slot[%n, %i] : !codes -> vector<32x32xf8E5M2>
    %d = qtile.dot #qnvidia.wgmma<32, f8E5M2, f8E5M2, f32> %a, %w
        : vector<64x32xf8E5M2>, vector<32x32xf8E5M2> -> vector<64x32xf32>
    %y = arith.truncf %d : vector<64x32xf32> to vector<64x32xbf16>
    qtile.store %y, %v[%i, %i] : vector<64x32xbf16>, !qtile.view<bf16>
  }
  return
}
