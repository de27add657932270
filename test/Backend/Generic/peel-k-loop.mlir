// DEFINE: %{peel} = qgemm-opt --qgeneric-peel-k-loop --qgeneric-mark-in-bounds
// RUN: sed s/SIZE/300/ %s | %{peel} | FileCheck %s --check-prefix=EVEN
// RUN: sed s/SIZE/330/ %s | %{peel} | FileCheck %s --check-prefix=PART
// RUN: sed s/SIZE/304/ %s | %{peel} | FileCheck %s --check-prefix=ONE
// RUN: sed s/SIZE/50/ %s | %{peel} | FileCheck %s --check-prefix=ONE

// The first loop has no checks, and the second goes on from its sum.
// EVEN: %[[FIRST:.*]] = scf.for %{{.*}} = %c0 to %c256
// EVEN-COUNT-2: qtile.load {{.*}}columns_in_bounds
// EVEN-NOT: {{qtile.mask|valid_k}}
// EVEN: scf.for %{{.*}} = %c256 to %c300 {{.*}} = %[[FIRST]])
// EVEN-NOT: columns_in_bounds
// EVEN: qtile.mask

// The first loop may end within a step.
// PART: scf.for %[[K:.*]] = %c0 to %c320
// PART: arith.subi %c320, %[[K]]
// PART-NOT: qtile.mask
// PART: qtile.dot {{.*}} valid_k
// PART: scf.for %{{.*}} = %c320 to %c330

// A multiple of 16 needs no checks, and a short loop is left as it is.
// ONE: scf.for
// ONE-NOT: scf.for

!tile = vector<32x128xf32>
!sum = vector<32x32xf32>
func.func @product(%p: !llvm.ptr, %stride: i64, %m: index, %i: index, %j: index) {
  %c0 = arith.constant 0 : index
  %c128 = arith.constant 128 : index
  %size = arith.constant SIZE : index
  %v = qtile.view %p[%m, %size] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {
      schedule = #qtile.schedule<"v1:instruction=fma,tile=32x32x128,vector=1x8,registers=4x2,copy=direct">} {
    %zero = arith.constant dense<0.0> : !sum
    %d = scf.for %k = %c0 to %size step %c128 iter_args(%sum = %zero) -> !sum {
      %left = arith.subi %size, %k : index
      %valid = arith.minsi %left, %c128 : index
      %a = qtile.load %v[%i, %k] : !qtile.view<f32> -> !tile
      %w = qtile.load %v[%j, %k] : !qtile.view<f32> -> !tile
      %masked = qtile.mask %w, %valid : !tile
      %partial = qtile.dot #qgeneric.fma<8, f32> %a, %masked valid_k %valid : !tile, !tile -> !sum
      %next = arith.addf %partial, %sum : !sum
      scf.yield %next : !sum
    }
    qtile.store %d, %v[%i, %j] : !sum, !qtile.view<f32>
  }
  return
}
