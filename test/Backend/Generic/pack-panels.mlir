// DEFINE: %{stage} = qgemm-opt --qgeneric-pack-panels
// RUN: sed s/OPTIONS/copy=plain/ %s | %{stage} | FileCheck %s --check-prefixes=CHECK,PLAIN
// RUN: sed s/OPTIONS/copy=direct/ %s | %{stage} | FileCheck %s --check-prefixes=CHECK,DIRECT
// RUN: sed s/OPTIONS/copy=plain,stages=4/ %s | %{stage} | FileCheck %s --check-prefix=STAGES

// The weights are decoded once, into panels that have four bytes of K to a lane.
// Those are every second nibble of a word, so the activations are reordered too.
// CHECK: %[[A:.*]] = qtile.load {{.*}} -> vector<4x64xi8>
// CHECK: %[[W:.*]] = arith.extui
// CHECK-DAG: %[[ROWS:.*]] = qtile.view {{.*}}[r, c/8, c mod 2, c/2 mod 4]>, scratch
// CHECK-DAG: qtile.store %[[A]], %[[ROWS]][
// CHECK-DAG: %[[LHS:.*]] = qtile.load %[[ROWS]][
// PLAIN-DAG: %[[PANELS:.*]] = qtile.view {{.*}}[r/16, c/8, c mod 2, r mod 16, c/2 mod 4]>, scratch
// PLAIN-DAG: qtile.store %[[W]], %[[PANELS]][
// PLAIN-DAG: %[[RHS:.*]] = qtile.load %[[PANELS]][
// PLAIN: qtile.dot #qgeneric.dot4<8> %[[LHS]], %[[RHS]] :
// DIRECT: qtile.dot #qgeneric.dot4<8> %[[LHS]], %[[W]] :

// With several stages, the loop that multiplies writes nothing.
// STAGES: scf.for {{.*}} step %c256{{.*}} iter_args
// STAGES: scf.for {{.*}} step %c64 {
// STAGES-COUNT-2: qtile.store
// STAGES: scf.for {{.*}} step %c64 iter_args
// STAGES-NOT: qtile.store
// STAGES: qtile.dot

!sum = vector<4x32xi32>
func.func @product(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %va = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i8>
  %vw = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i4>
  %vd = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i32>
  qtile.kernel attributes {
      schedule = #qtile.schedule<"v1:instruction=dot4,tile=4x32x64,vector=1x8,registers=2x2,OPTIONS">} {
    %zero = arith.constant dense<0> : !sum
    %d = scf.for %k = %c0 to %n step %c64 iter_args(%sum = %zero) -> !sum {
      %a = qtile.load %va[%i, %k] : !qtile.view<i8> -> vector<4x64xi8>
      %codes = qtile.load %vw[%i, %k] : !qtile.view<i4> -> vector<32x64xi4>
      %w = arith.extui %codes : vector<32x64xi4> to vector<32x64xi8>
      %partial = qtile.dot #qgeneric.dot4<8> %a, %w : vector<4x64xi8>, vector<32x64xi8> -> !sum
      %next = arith.addi %partial, %sum : !sum
      scf.yield %next : !sum
    }
    qtile.store %d, %vd[%i, %i] : !sum, !qtile.view<i32>
  }
  return
}
