// Block b of 3 takes the stages from b * stages / 3 up to the next block's first.
// RUN: sed s/SPLIT/3/ %s | qgemm-opt --qnvidia-split-k --cse | FileCheck %s
// CHECK: nvvm.read.ptx.sreg.cluster.ctarank
// CHECK: %[[FIRST:.*]] = arith.div{{.*}}, %c3 :
// CHECK: %[[START:.*]] = arith.muli %[[FIRST]], %c32
// CHECK: %[[LAST:.*]] = arith.div{{.*}}, %c3 :
// CHECK: %[[END:.*]] = arith.muli %[[LAST]], %c32
// CHECK: %[[PART:.*]] = scf.for %{{.*}} = %[[START]] to %[[END]] step %c32

// Only the owner of a total runs the epilogue.
// CHECK: %[[OWNS:.*]], %[[TOTAL:.*]] = qtile.split_k_reduce %[[PART]] in 3
// CHECK-NEXT: scf.if %[[OWNS]] {
// CHECK-NEXT: %[[RESULT:.*]] = arith.negf %[[TOTAL]]
// CHECK-NEXT: qtile.store %[[RESULT]],

// RUN: sed s/SPLIT/1/ %s | qgemm-opt -o %t.before
// RUN: qgemm-opt %t.before --qnvidia-split-k | diff %t.before -

!side = vector<16x32xbf16>
!sum = vector<16x16xf32>
func.func @parts(%p: !llvm.ptr, %stride: i64, %n: index) {
  %c0 = arith.constant 0 : index
  %c32 = arith.constant 32 : index
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<bf16>
  %vd = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {
      schedule = #qtile.schedule<"v1:instruction=mma.sync,tile=16x16x32,warps=1x1,split=SPLIT">} {
    scf.for %i = %c0 to %n step %c32 {
      %zero = arith.constant dense<0.0> : !sum
      %d = scf.for %k = %c0 to %n step %c32 iter_args(%sum = %zero) -> !sum {
        %x = qtile.load %v[%i, %k] : !qtile.view<bf16> -> !side
        %partial = qtile.dot #qnvidia.mma.sync<bf16, bf16, f32> %x, %x : !side, !side -> !sum
        %next = arith.addf %partial, %sum : !sum
        scf.yield %next : !sum
      }
      %y = arith.negf %d : !sum
      qtile.store %y, %vd[%i, %i] : !sum, !qtile.view<f32>
    }
  }
  return
}
