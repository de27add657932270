// DEFINE: %{stage} = qgemm-opt --qtile-stage-rings | FileCheck %s
// RUN: sed s/COPY/plain/ %s | %{stage} -DLHS=: -DRHS=: -DSCALE=:
// RUN: sed s/COPY/cp.async/ %s | %{stage} -DLHS='by cp_async :' -DRHS='by cp_async :' \
// RUN:   -DSCALE='by cp_async :'
// RUN: sed s/COPY/tma/ %s | %{stage} -DLHS='by tma :' -DRHS='by tma :' -DSCALE='by cp_async :'
// RUN: sed s/COPY/tma,cluster=2/ %s | %{stage} -DLHS='by tma_multicast :' -DRHS='by tma :' \
// RUN:   -DSCALE='by cp_async :'

// Each load gets a buffer of three slots.
// CHECK-DAG: %[[RING:.*]] = qtile.ring 3
// CHECK-DAG: qtile.alloc 24576 align 1024 : <3>
// CHECK-DAG: qtile.alloc 12288 align 1024 : <3>
// CHECK-DAG: qtile.alloc 768 align {{[0-9]+}} : <3>
// CHECK: scf.for
// CHECK: qtile.acquire %[[RING]]
// CHECK-DAG: qtile.store {{.*}}] [[LHS]] vector<64x128xf8E5M2>
// CHECK-DAG: qtile.store {{.*}}] [[RHS]] vector<32x128xf8E5M2>
// CHECK-DAG: qtile.store {{.*}}] [[SCALE]] vector<64x1xf32>
// CHECK: qtile.commit %[[RING]]
// CHECK: qtile.wait %[[RING]]
// CHECK-DAG: %[[SLOT:.*]] = qtile.view {{.*}}[%c64{{.*}}swizzle = 128
// CHECK-DAG: %[[A:.*]] = qtile.load %[[SLOT]][{{.*}} -> vector<64x128xf8E5M2>
// CHECK-DAG: %[[W:.*]] = qtile.load {{.*}} -> vector<32x128xf8E5M2>
// CHECK: qtile.dot {{.*}} %[[A]], %[[W]] :
// CHECK: qtile.release %[[RING]]
// CHECK: scf.yield

!codes = !qtile.view<f8E5M2>
!sum = vector<64x32xf32>
func.func @product(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %c128 = arith.constant 128 : index
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !codes
  %floats = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {
      schedule = "v1:instruction=wgmma,tile=64x32x128,warps=4x1,stages=3,copy=COPY"} {
    %zero = arith.constant dense<0.0> : !sum
    %d = scf.for %k = %i to %n step %c128 iter_args(%sum = %zero) -> !sum {
      %a = qtile.load %v[%i, %k] : !codes -> vector<64x128xf8E5M2>
      %w = qtile.load %v[%i, %k] : !codes -> vector<32x128xf8E5M2>
      %rows = qtile.load %floats[%i, %k] {block = #qgemm.block<1x128>}
          : !qtile.view<f32> -> vector<64x1xf32>
      %scale = vector.broadcast %rows : vector<64x1xf32> to !sum
      %partial = qtile.dot #qtile.wgmma<32, f8E5M2, f8E5M2> %a, %w
          : vector<64x128xf8E5M2>, vector<32x128xf8E5M2> -> !sum
      %next = vector.fma %scale, %partial, %sum : !sum
      scf.yield %next : !sum
    }
    qtile.store %d, %floats[%i, %i] : !sum, !qtile.view<f32>
  }
  return
}
