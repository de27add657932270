// RUN: qgemm-opt %s --qtile-set-target=target=generic --qtile-place-scales \
// RUN:   | FileCheck %s --implicit-check-not=qtile.scaled_dot

!floats = !qtile.view<f32>
!side = vector<8x32xf32>
!sum = vector<8x8xf32>


// One operand with three levels of scales, each of which goes to another place.
// CHECK-LABEL: @three_placements
// CHECK: scf.for {{.*}} iter_args(%[[SUM:[^ ]*]] =
// CHECK-NOT: block<1x*>
// CHECK-DAG: %[[FINE:.*]] = qtile.load {{.*}}block<1x8>
// CHECK-DAG: %[[STEP:.*]] = qtile.load {{.*}}block<1x32>
// CHECK-DAG: %[[DECODED:.*]] = arith.mulf %{{.*}}, %[[FINE]] :
// CHECK-DAG: %[[WIDE:.*]] = vector.broadcast %[[STEP]] :
// CHECK-DAG: %[[PARTIAL:.*]] = qtile.dot #qgeneric.fma<8, f32> %[[DECODED]],
// CHECK: %[[NEXT:.*]] = vector.fma %[[WIDE]], %[[PARTIAL]], %[[SUM]]
// CHECK: scf.yield %[[NEXT]]
// CHECK: %[[ROW:.*]] = qtile.load {{.*}}block<1x*>
// CHECK: %[[ROWS:.*]] = vector.broadcast %[[ROW]] :
// CHECK: %[[RESULT:.*]] = arith.mulf %{{.*}}, %[[ROWS]] :
// CHECK: qtile.store %[[RESULT]],
func.func @three_placements(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %c0 = arith.constant 0 : index
  %c32 = arith.constant 32 : index
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !floats
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=fma,tile=8x8x32,vector=1x8">} {
    %zero = arith.constant dense<0.0> : !sum
    %d = scf.for %k = %c0 to %n step %c32 iter_args(%sum = %zero) -> !sum {
      %x = qtile.load %v[%i, %k] : !floats -> !side
      %fine = qtile.load %v[%i, %k] {block = #qgemm.block<1x8>} : !floats -> !side
      %step = qtile.load %v[%i, %k] {block = #qgemm.block<1x32>} : !floats -> vector<8x1xf32>
      %row = qtile.load %v[%i, %c0] {block = #qgemm.block<1x*>} : !floats -> vector<8x1xf32>
      %next = qtile.scaled_dot
          lhs(%x : !side scale %fine : !side per 1x8 scale %step : vector<8x1xf32> per 1x32
              scale %row : vector<8x1xf32> per 1x*)
          rhs(%x : !side) into %sum {instruction = #qgeneric.fma<8, f32>} : !sum -> !sum
      scf.yield %next : !sum
    }
    qtile.store %d, %v[%i, %i] : !sum, !floats
  }
  return
}

// The instruction wants unsigned weights: a . w = a . (w + 8) - 8 * sum(a).
// CHECK-LABEL: @integer_offset
// CHECK: %[[TOTAL:.*]] = scf.for {{.*}} -> (vector<8x8xi32>)
// CHECK: %[[FLIPPED:.*]] = arith.xori %{{.*}} : vector<8x32xi4>
// CHECK: %[[UNSIGNED:.*]] = arith.extui %[[FLIPPED]] :
// CHECK: qtile.dot #qgeneric.dot4<8> %{{.*}}, %[[UNSIGNED]] {{.*}}-> vector<8x8xi32>
// CHECK: scf.yield
// CHECK-DAG: %[[SUMS:.*]] = qtile.load {{.*}} -> vector<8x1xi32>
// CHECK-DAG: %[[OFFSET:.*]] = arith.constant dense<8> : vector<8x1xi32>
// CHECK: arith.muli %[[SUMS]], %[[OFFSET]]
// CHECK: %[[EXACT:.*]] = arith.subi %[[TOTAL]],
// CHECK: arith.sitofp %[[EXACT]]
func.func @integer_offset(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %c0 = arith.constant 0 : index
  %c32 = arith.constant 32 : index
  %va = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i8>
  %vw = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i4>
  %vs = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i32>
  %vd = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !floats
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=dot4,tile=8x8x32,vector=1x8">} {
    %zero = arith.constant dense<0.0> : !sum
    %d = scf.for %k = %c0 to %n step %c32 iter_args(%sum = %zero) -> !sum {
      %a = qtile.load %va[%i, %k] : !qtile.view<i8> -> vector<8x32xi8>
      %w = qtile.load %vw[%i, %k] : !qtile.view<i4> -> vector<8x32xi4>
      %sums = qtile.load %vs[%i, %c0] : !qtile.view<i32> -> vector<8x1xi32>
      %next = qtile.scaled_dot lhs(%a : vector<8x32xi8>) rhs(%w : vector<8x32xi4>)
          sums(%sums : vector<8x1xi32>) into %sum {instruction = #qgeneric.dot4<8>} : !sum -> !sum
      scf.yield %next : !sum
    }
    qtile.store %d, %vd[%i, %i] : !sum, !floats
  }
  return
}

// Under a scale or a zero point that varies, each step leaves the integers.
// CHECK-LABEL: @integer_steps
// CHECK: scf.for {{.*}} iter_args(%[[SUM:[^ ]*]] = {{.*}} -> (vector<8x8xf32>)
// CHECK: %[[PARTIAL:.*]] = qtile.dot #qgeneric.dot4<8> {{.*}}-> vector<8x8xi32>
// CHECK: %[[FLOAT:.*]] = arith.sitofp %[[PARTIAL]]
// CHECK: %[[EXACT:.*]] = vector.fma %{{.*}}, %{{.*}}, %[[FLOAT]]
// CHECK: vector.fma %{{.*}}, %[[EXACT]], %[[SUM]]
func.func @integer_steps(%p: !llvm.ptr, %stride: i64, %n: index, %i: index,
                         %a: vector<8x32xi8>, %w: vector<8x32xi4>, %zeros: vector<8x1xi4>,
                         %scales: vector<8x1xf32>, %sums: vector<8x1xf32>) {
  %c32 = arith.constant 32 : index
  %vd = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !floats
  %zero = arith.constant dense<0.0> : !sum
  %d = scf.for %k = %i to %n step %c32 iter_args(%sum = %zero) -> !sum {
    %next = qtile.scaled_dot lhs(%a : vector<8x32xi8>)
        rhs(%w : vector<8x32xi4> as unsigned zero %zeros : vector<8x1xi4> per 1x32
            scale %scales : vector<8x1xf32> per 1x32)
        sums(%sums : vector<8x1xf32>) into %sum {instruction = #qgeneric.dot4<8>} : !sum -> !sum
    scf.yield %next : !sum
  }
  qtile.store %d, %vd[%i, %i] : !sum, !floats
  return
}
