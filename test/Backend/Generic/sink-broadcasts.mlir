// RUN: qgemm-opt %s --qgeneric-sink-broadcasts | FileCheck %s

// The scale is widened and doubled once, and then repeated for the values.
// CHECK: %[[WIDE:.*]] = arith.extf {{.*}} to vector<1xf32>
// CHECK: %[[TWICE:.*]] = arith.mulf %[[WIDE]], {{.*}} : vector<1xf32>
// CHECK: %[[ALL:.*]] = vector.shuffle %[[TWICE]], %[[TWICE]] [0, 0, 0, 0]
// CHECK: arith.mulf %[[ALL]], {{.*}} : vector<4xf32>
func.func @scale(%p: !llvm.ptr, %scale: vector<1xf16>, %values: vector<4xf32>) {
  qtile.kernel {
    %two = arith.constant dense<2.0> : vector<4xf32>
    %all = vector.shuffle %scale, %scale [0, 0, 0, 0] : vector<1xf16>, vector<1xf16>
    %wide = arith.extf %all : vector<4xf16> to vector<4xf32>
    %twice = arith.mulf %wide, %two : vector<4xf32>
    %scaled = arith.mulf %twice, %values : vector<4xf32>
    llvm.store %scaled, %p : vector<4xf32>, !llvm.ptr
  }
  return
}
