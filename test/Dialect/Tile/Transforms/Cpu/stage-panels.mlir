// RUN: sed s/COPY/plain/ %s | qgemm-opt --qtile-stage-panels \
// RUN:   | FileCheck %s --check-prefixes=CHECK,PLAIN
// RUN: sed s/COPY/direct/ %s | qgemm-opt --qtile-stage-panels \
// RUN:   | FileCheck %s --check-prefixes=CHECK,DIRECT

// The weights are decoded once, into panels that have four bytes of K to a lane.
// CHECK: %[[A:.*]] = qtile.load {{.*}} -> vector<4x64xi8>
// CHECK: %[[W:.*]] = arith.extui
// CHECK-DAG: qtile.store %[[A]], %[[ROWS:[0-9]+]][
// CHECK-DAG: %[[LHS:.*]] = qtile.load %[[ROWS]][
// PLAIN-DAG: %[[PANELS:.*]] = qtile.view {{.*}}[r/16, c/4, r mod 16, c mod 4]>, scratch
// PLAIN-DAG: qtile.store %[[W]], %[[PANELS]][
// PLAIN-DAG: %[[RHS:.*]] = qtile.load %[[PANELS]][
// PLAIN: qtile.dot #qtile.vpdpbusd<8> %[[LHS]], %[[RHS]] :
// DIRECT: qtile.dot #qtile.vpdpbusd<8> %[[LHS]], %[[W]] :

!sum = vector<4x32xi32>
func.func @product(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %va = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i8>
  %vw = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i2>
  %vd = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i32>
  qtile.kernel attributes {
      schedule = "v1:instruction=vpdpbusd,tile=4x32x64,vector=1x8,registers=2x2,copy=COPY"} {
    %zero = arith.constant dense<0> : !sum
    %d = scf.for %k = %c0 to %n step %c64 iter_args(%sum = %zero) -> !sum {
      %a = qtile.load %va[%i, %k] : !qtile.view<i8> -> vector<4x64xi8>
      %codes = qtile.load %vw[%i, %k] : !qtile.view<i2> -> vector<32x64xi2>
      %w = arith.extui %codes : vector<32x64xi2> to vector<32x64xi8>
      %partial = qtile.dot #qtile.vpdpbusd<8> %a, %w : vector<4x64xi8>, vector<32x64xi8> -> !sum
      %next = arith.addi %partial, %sum : !sum
      scf.yield %next : !sum
    }
    qtile.store %d, %vd[%i, %i] : !sum, !qtile.view<i32>
  }
  return
}
