// DEFINE: %{lower} = qgemm-opt --qnvidia-lower-split-k | FileCheck %s --implicit-check-not=sum_parts \
// DEFINE:   --implicit-check-not=st.async --implicit-check-not='mbarrier.{{arrive|try_wait}}'
// RUN: sed s/PERSISTENT/no/ %s | %{lower}

// A block that goes on to another tile must not overwrite a part that is yet to be read.
// RUN: sed s/PERSISTENT/yes/ %s | %{lower} --check-prefixes=CHECK,AGAIN

// A warp's part is 32 x 8 x 4 bytes. A block owns up to two of the four warps, and each of
// those gets two parts.
// CHECK-DAG: qtile.alloc 4096 align 16 : <3>
// CHECK-DAG: qtile.alloc 32 align 8 : <3>
// CHECK-COUNT-4: nvvm.mbarrier.init
// CHECK: %[[BLOCK:.*]] = nvvm.read.ptx.sreg.cluster.ctarank
// CHECK: %[[OWNS:.*]] = arith.cmpi eq, %[[BLOCK]],
// CHECK: %[[TOTAL:.*]] = scf.if %[[OWNS]]
// CHECK: mbarrier.arrive.expect_tx{{.*}}%c2048_i32
// CHECK: mbarrier.try_wait.parity.acquire.cluster
// Whichever block owns the warp, the sum is (part 0 + part 1) + part 2.
// CHECK: %[[OWN:.*]] = vector.shuffle %arg1, %arg1 [0, 1, 2, 3]
// CHECK: %[[FIRST:.*]] = llvm.load
// CHECK: %[[IS_EARLY:.*]] = arith.cmpi sle, %[[BLOCK]], %c1_i32
// CHECK: %[[EARLY:.*]] = arith.addf %[[FIRST]], %[[OWN]]
// CHECK: %[[START:.*]] = arith.select %[[IS_EARLY]], %[[EARLY]], %[[FIRST]]
// CHECK: %[[REST:.*]] = arith.addf %[[START]],
// CHECK: %[[IS_LAST:.*]] = arith.cmpi eq, %[[BLOCK]], %c2_i32
// CHECK: %[[LAST:.*]] = arith.addf %[[REST]], %[[OWN]]
// CHECK: %[[HALF:.*]] = arith.select %[[IS_LAST]], %[[LAST]], %[[REST]]
// CHECK: %[[THREE:.*]] = vector.shuffle %[[HALF]],
// AGAIN: mbarrier.arrive.release.cluster
// CHECK: scf.yield %[[THREE]]
// CHECK-NEXT: else
// AGAIN: mbarrier.try_wait.parity.acquire.cluster
// CHECK-COUNT-2: st.async.weak.shared::cluster
// CHECK: scf.if %[[OWNS]]
// CHECK-NEXT: llvm.store %[[TOTAL]],

// RUN: sed -e s/PERSISTENT/no/ -e s/8xf32/8x8xf32/ -e /llvm.store/d %s \
// RUN:   | not qgemm-opt --qnvidia-lower-split-k 2>&1 | FileCheck %s --check-prefix=TILE
// TILE: error: {{.*}} needs fragments; run qnvidia-distribute first

!sums = vector<8xf32>
func.func @parts(%p: !llvm.ptr, %part: !sums) {
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:warps=4x1,split=3,persistent=PERSISTENT">} {
    %owns, %total = qtile.split_k_reduce %part in 3 : !sums -> !sums
    scf.if %owns {
      llvm.store %total, %p : !sums, !llvm.ptr
    }
  }
  return
}
