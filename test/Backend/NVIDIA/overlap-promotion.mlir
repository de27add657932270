// DEFINE: %{overlap} = qgemm-opt --qnvidia-overlap-promotion | FileCheck %s --check-prefixes
// RUN: sed s/OVERLAP/decoding/ %s | %{overlap} CHECK,DECODING
// RUN: sed s/OVERLAP/sums/ %s | %{overlap} CHECK,SUMS
// RUN: sed s/OVERLAP/none/ %s | qgemm-opt -o %t.before
// RUN: qgemm-opt %t.before --qnvidia-overlap-promotion | diff %t.before -

#wgmma = #qnvidia.wgmma<8, bf16, bf16, f32>
!sums = vector<4xf32>
!flying = !qtile.in_flight<!sums>

// The wait takes along its user, and the release of the stage that the instruction reads.
// CHECK-LABEL: @partial_sums
// CHECK: %[[FIRST:.*]] = qtile.mma #
// CHECK-NEXT: qtile.consumer_wait
// CHECK-NEXT: qtile.decode
// SUMS-NEXT: qtile.mma_begin
// SUMS-NEXT: %[[SECOND:.*]] = qtile.mma #
// SUMS-NEXT: qtile.mma_finish {{.*}} %[[FIRST]] {pending = 1
// DECODING-NEXT: qtile.mma_finish {{.*}} %[[FIRST]] :
// CHECK-NEXT: arith.addf
// CHECK-NEXT: qtile.consumer_release
// DECODING-NEXT: qtile.mma_begin
// DECODING-NEXT: %[[SECOND:.*]] = qtile.mma #
// CHECK-NEXT: qtile.mma_finish {{.*}} %[[SECOND]] :
func.func @partial_sums(%n: index, %a: i64, %codes: vector<8xi4>, %start: !sums) {
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=wgmma,warps=4x1,overlap=OVERLAP">} {
    %pipeline = qtile.pipeline 2
    scf.for %k = %n to %n step %n iter_args(%sum = %start) -> !sums {
      %slot0 = qtile.consumer_wait %pipeline
      %begun0 = qtile.mma_begin(#wgmma) : !flying
      %flying0 = qtile.mma #wgmma %a, %a, %begun0 : i64, i64 -> !flying
      %partial0 = qtile.mma_finish #wgmma %flying0 : !flying -> !sums
      %half = arith.addf %partial0, %sum : !sums
      qtile.consumer_release %pipeline
      %slot1 = qtile.consumer_wait %pipeline
      %w = qtile.decode signed %codes : vector<8xi4> to vector<8xbf16>
      %begun1 = qtile.mma_begin(#wgmma) : !flying
      %flying1 = qtile.mma #wgmma %w, %a, %begun1 : vector<8xbf16>, i64 -> !flying
      %partial1 = qtile.mma_finish #wgmma %flying1 : !flying -> !sums
      %next = arith.addf %partial1, %half : !sums
      qtile.consumer_release %pipeline
      scf.yield %next : !sums
    }
  }
  return
}

// A sum that only goes on stays in flight.
// CHECK-LABEL: @one_sum
// CHECK: %[[FIRST:.*]] = qtile.mma #
// DECODING-NEXT: %[[HALF:.*]] = qtile.mma_finish
// DECODING-NEXT: qtile.mma_begin{{.*}} from(%[[HALF]] :
// SUMS: %[[SECOND:.*]] = qtile.mma #{{.*}}, %[[FIRST]] :
// SUMS-NEXT: qtile.mma_finish {{.*}} %[[FIRST]] {pending = 1
// SUMS-NEXT: qtile.mma_finish {{.*}} %[[SECOND]] :
func.func @one_sum(%n: index, %a: i64, %start: !sums) {
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=wgmma,warps=4x1,overlap=OVERLAP">} {
    scf.for %k = %n to %n step %n iter_args(%sum = %start) -> !sums {
      %begun0 = qtile.mma_begin(#wgmma) from(%sum : !sums) : !flying
      %flying0 = qtile.mma #wgmma %a, %a, %begun0 : i64, i64 -> !flying
      %half = qtile.mma_finish #wgmma %flying0 : !flying -> !sums
      %begun1 = qtile.mma_begin(#wgmma) from(%half : !sums) : !flying
      %flying1 = qtile.mma #wgmma %a, %a, %begun1 : i64, i64 -> !flying
      %next = qtile.mma_finish #wgmma %flying1 : !flying -> !sums
      scf.yield %next : !sums
    }
  }
  return
}
