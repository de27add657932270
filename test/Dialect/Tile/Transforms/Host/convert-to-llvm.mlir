// RUN: qgemm-opt %s --qtile-convert-to-llvm | FileCheck %s --implicit-check-not=qtile.exit

// An index has 64 bits on the host, and an exit is a return.
// CHECK-LABEL: llvm.func @host
// CHECK-SAME: (%{{.*}}: i1, %[[STATUS:.*]]: i32, %{{.*}}: i64)
// CHECK: llvm.cond_br
// CHECK: llvm.return %[[STATUS]]
// CHECK: llvm.return
func.func @host(%failed: i1, %status: i32, %n: index) -> i32 {
  cf.cond_br %failed, ^fail, ^go_on
^fail:
  qtile.exit %status
  cf.br ^go_on
^go_on:
  %ok = arith.constant 0 : i32
  return %ok : i32
}

// CHECK-LABEL: llvm.func @device
// CHECK: llvm.mul {{.*}} : i32
module @qgemm_device {
  func.func @device(%n: index) -> index {
    %square = arith.muli %n, %n : index
    return %square : index
  }
}
