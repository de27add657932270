// REQUIRES: nvidia-backend
// DEFINE: %{unroll} = qgemm-opt --qtile-unroll-mainloop | FileCheck %s --implicit-check-not=scf.for \
// DEFINE:   --implicit-check-not='qtile.mma #' --implicit-check-not=llvm.store --check-prefix

// A second loop takes the stage that may be left over.
// RUN: sed s/END/%%n/ %s | %{unroll} ANY
// ANY: scf.for %{{.*}} = %c0 to %arg1 step %c1 {
// ANY: %[[PAIRS:.*]] = scf.for
// ANY: %[[FIRST:.*]] = qtile.mma #
// ANY: qtile.mma #{{.*}}, %[[FIRST]] :
// ANY: %[[ALL:.*]] = scf.for {{.*}} = %[[PAIRS]])
// ANY: qtile.mma #
// ANY: llvm.store %[[ALL]],

// A K loop with one turn left dissolves. That puts its instructions in the loop over tiles,
// which must stay as it is.
// RUN: sed s/END/%%c64/ %s | %{unroll} ONE-TURN
// ONE-TURN: scf.for %{{.*}} = %c0 to %arg1 step %c1 {
// ONE-TURN-COUNT-2: qtile.mma #
// ONE-TURN: llvm.store

!sums = vector<4xf32>
func.func @tiles(%p: !llvm.ptr, %n: index, %a: vector<16xf8E5M2>, %w: vector<8xf8E5M2>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %c64 = arith.constant 64 : index
  %zero = arith.constant dense<0.0> : !sums
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=mma.sync,warps=1x1,unroll=2">} {
    scf.for %tile = %c0 to %n step %c1 {
      %d = scf.for %k = %c0 to END step %c32 iter_args(%sum = %zero) -> !sums {
        %next = qtile.mma #qnvidia.mma.sync<f8E5M2, f8E5M2, f32> %a, %w, %sum
            : vector<16xf8E5M2>, vector<8xf8E5M2> -> !sums
        scf.yield %next : !sums
      }
      llvm.store %d, %p : !sums, !llvm.ptr
    }
  }
  return
}
