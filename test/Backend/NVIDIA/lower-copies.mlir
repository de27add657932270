// DEFINE: %{lower} = qgemm-opt --qnvidia-lower-copies | FileCheck %s --check-prefix

// Each of 128 threads copies 16 bytes twice. A size says how much to fill with zeros.
// RUN: sed 's/ENGINE/by async/' %s | %{lower} ASYNC --implicit-check-not=qtile.store
// ASYNC: qtile.producer_acquire
// ASYNC-COUNT-2: nvvm.cp.async.shared.global %{{.*}}, 16, cache = cg, %
// ASYNC-NOT: nvvm.cp.async
// ASYNC: qtile.producer_commit %{{.*}} {async_copies}

// The host makes the descriptor, and one thread starts the copy.
// RUN: sed 's/ENGINE/by bulk/' %s | %{lower} TMA --implicit-check-not=qtile.store
// TMA: %[[MAP:.*]] = qnvidia.tensor_map {{.*}}box = array<i64: 32, 128>{{.*}}swizzle = 128
// TMA: qtile.kernel
// TMA: nvvm.elect.sync
// TMA: %[[BARRIER:.*]] = qnvidia.producer_barrier
// TMA: nvvm.cp.async.bulk.tensor{{.*}}, %[[MAP]], %[[BARRIER]],
// TMA: qtile.producer_commit %{{.*}} {bulk_bytes = 4096 :

// Each block of the cluster loads half of the rows, and waits for all of them.
// RUN: sed 's/ENGINE/by multicast/' %s | %{lower} MULTICAST --implicit-check-not=qtile.store
// MULTICAST: qnvidia.tensor_map {{.*}}box = array<i64: 16, 128>
// MULTICAST: nvvm.cp.async.bulk.tensor{{.*}} multicast_mask = %c3_i16
// MULTICAST: qtile.producer_commit %{{.*}} {bulk_bytes = 4096 :

// Rows that need not be zeros are left out. That takes a tile that starts on a whole box.
// RUN: sed -e 's/ENGINE/by bulk {loose_rows}/' -e 's/%%v.%%i,/%%v[%%c0,/' %s | %{lower} LOOSE
// RUN: sed 's/ENGINE/by bulk {loose_rows}/' %s | %{lower} TMA --implicit-check-not=last
// LOOSE: %[[WHOLE:.*]] = qnvidia.tensor_map
// LOOSE: %[[LAST:.*]] = qnvidia.tensor_map {{.*}}box = array<i64: 32, 128>{{.*}}last
// LOOSE: %[[MAP:.*]] = arith.select %{{.*}}, %[[LAST]], %[[WHOLE]]
// LOOSE: nvvm.cp.async.bulk.tensor{{.*}}, %[[MAP]],
// LOOSE: qtile.producer_commit %{{.*}} less %{{.*}} {bulk_bytes = 4096 :

// RUN: sed 's/ENGINE//' %s | %{lower} PLAIN --implicit-check-not=nvvm.cp.async
// PLAIN: qtile.store
// PLAIN: qtile.producer_commit %{{.*}} {stores}

// A prefetch shares its copy's descriptor. Weights that are read once are the first to leave L2.
// RUN: sed -e s/FIELDS/early=yes,prefetch=1,stream=yes/ -e s/COPIERS/4/ \
// RUN:   %S/Inputs/warp-specialized.mlir \
// RUN:   | qgemm-opt --qtile-set-target=target=sm_90a --qnvidia-dependent-launch \
// RUN:   | %{lower} WEIGHTS --implicit-check-not=qnvidia.tensor_map
// WEIGHTS: %[[A:.*]] = qnvidia.tensor_map {{.*}}box = array<i64: 8, 128>
// WEIGHTS: %[[W:.*]] = qnvidia.tensor_map {{.*}}box = array<i64: 64, 128>
// WEIGHTS: nvvm.cp.async.bulk.tensor.prefetch %[[W]],
// WEIGHTS: prefetch.global.L2
// WEIGHTS: nvvm.cp.async.bulk.tensor{{.*}}, %[[A]],
// WEIGHTS-NOT: l2_cache_hint
// WEIGHTS: %[[POLICY:.*]] = llvm.inline_asm {{.*}}L2::evict_first
// WEIGHTS: nvvm.cp.async.bulk.tensor{{.*}}, %[[W]], {{.*}} l2_cache_hint = %[[POLICY]]
// WEIGHTS: qtile.producer_commit %{{.*}} {async_copies, bulk_bytes = 9216 :

// A long run of scales is one copy, unless it is cut short or is not aligned.
// RUN: sed -e s/FIELDS/early=no/ -e s/COPIERS/4/ -e s/64x1xf32/128x1xf32/ \
// RUN:   -e '/%%vs = /s/%%stride/& {order = #qgemm.layout<(r, c) -> [c, r]>}/' \
// RUN:   -e '/%%grid = /s/{scratch/&, order = #qgemm.layout<(r, c) -> [c, r]>/' \
// RUN:   %S/Inputs/warp-specialized.mlir | %{lower} BULK
// BULK: cp.async.bulk.shared::cluster.global{{.*}}%c512_i32
// BULK: else
// BULK: nvvm.cp.async.shared.global

!codes = !qtile.view<f8E5M2>
func.func @fill(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %c0 = arith.constant 0 : index
  %c128 = arith.constant 128 : i64
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !codes
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:warps=4x1,cluster=2">} {
    %pipeline = qtile.pipeline 1
    %shared = qtile.alloc 4096 align 1024 : !llvm.ptr<3>
    %buffer = qtile.view %shared[%n, %n] stride %c128 {scratch, swizzle = 128}
        : !llvm.ptr<3> -> !codes
    %x = qtile.load %v[%i, %i] : !codes -> vector<32x128xf8E5M2>
    %free = qtile.producer_acquire %pipeline
    qtile.store %x, %buffer[%c0, %c0] ENGINE : vector<32x128xf8E5M2>, !codes
    qtile.producer_commit %pipeline
  }
  return
}
