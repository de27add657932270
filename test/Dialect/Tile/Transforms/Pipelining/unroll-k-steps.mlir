// DEFINE: %{unroll} = qgemm-opt --qtile-unroll-k-steps | FileCheck %s --implicit-check-not=qtile.dot

// A stage of 64 holds two steps, and the second adds to the first.
// RUN: sed s/DEPTH/64/ %s | %{unroll}
// CHECK: %[[TOTAL:.*]] = scf.for %[[K:[^ ]*]] = {{.*}} step %c64{{.*}}(%[[SUM:[^ ]*]] =
// CHECK: qtile.load %{{.*}}, %[[K]]]
// CHECK: %[[FIRST:.*]] = qtile.dot
// CHECK: %[[HALF:.*]] = arith.addf %[[FIRST]], %[[SUM]]
// CHECK: %[[LATER:.*]] = arith.addi %[[K]], %c32
// CHECK: qtile.load %{{.*}}, %[[LATER]]]
// CHECK: %[[SECOND:.*]] = qtile.dot
// CHECK: %[[NEXT:.*]] = arith.addf %[[SECOND]], %[[HALF]]
// CHECK: scf.yield %[[NEXT]]
// CHECK: qtile.store %[[TOTAL]],

// RUN: sed s/DEPTH/32/ %s | %{unroll} --check-prefix=ONE
// ONE: scf.for {{.*}} step %c32
// ONE: qtile.dot

!side = vector<16x32xbf16>
!sum = vector<16x16xf32>
func.func @steps(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %c32 = arith.constant 32 : index
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<bf16>
  %vd = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {
      schedule = #qtile.schedule<"v1:instruction=mma.sync,tile=16x16xDEPTH,warps=1x1,step=32">} {
    %zero = arith.constant dense<0.0> : !sum
    %d = scf.for %k = %i to %n step %c32 iter_args(%sum = %zero) -> !sum {
      %x = qtile.load %v[%i, %k] : !qtile.view<bf16> -> !side
      %partial = qtile.dot #qgeneric.fma<8, f32> %x, %x : !side, !side -> !sum
      %next = arith.addf %partial, %sum : !sum
      scf.yield %next : !sum
    }
    qtile.store %d, %vd[%i, %i] : !sum, !qtile.view<f32>
  }
  return
}
