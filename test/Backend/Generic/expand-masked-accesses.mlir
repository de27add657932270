// RUN: qgemm-opt %s --qtile-set-target=target=generic --qgeneric-expand-masked-accesses | FileCheck %s

// CHECK-LABEL: @bytes
// CHECK: llvm.intr.masked.load {{.*}} -> vector<8xi32>
// CHECK: scf.while
// CHECK: llvm.load {{.*}} -> i8
// CHECK: llvm.intr.masked.store {{.*}} : vector<8xi32>, vector<8xi1>
// CHECK: scf.while
// CHECK: llvm.store {{.*}} : i8
func.func @bytes(%p: !llvm.ptr, %mask: vector<32xi1>) {
  %zeros = arith.constant dense<0> : vector<32xi8>
  %v = llvm.intr.masked.load %p, %mask, %zeros {alignment = 1 : i32}
      : (!llvm.ptr, vector<32xi1>, vector<32xi8>) -> vector<32xi8>
  llvm.intr.masked.store %v, %p, %mask {alignment = 1 : i32} : vector<32xi8>, vector<32xi1> into !llvm.ptr
  return
}

// So few elements take less code with a branch each.
// CHECK-LABEL: @short
// CHECK: llvm.intr.masked.store {{.*}} : vector<4xi8>
// CHECK-NOT: scf.while
func.func @short(%p: !llvm.ptr, %v: vector<4xi8>, %mask: vector<4xi1>) {
  llvm.intr.masked.store %v, %p, %mask {alignment = 1 : i32} : vector<4xi8>, vector<4xi1> into !llvm.ptr
  return
}
