// DEFINE: %{passes} = --qx86-pack-bytes --qx86-widen-from-memory
// RUN: qgemm-opt %s --qtile-set-target=target=avx2 %{passes} | FileCheck %s
// RUN: qgemm-opt %s --qtile-set-target=target=avx512-vnni %{passes} | FileCheck %s --check-prefix=WIDE

// WIDE-NOT: {{llvm.call_intrinsic|volatile}}

// CHECK-LABEL: @bytes
// CHECK-COUNT-2: "llvm.x86.avx2.packusdw"
// CHECK: "llvm.x86.avx2.packuswb"
// CHECK: vector.shuffle {{.*}} [0, 4, 1, 5, 2, 6, 3, 7]
func.func @bytes(%words: vector<32xi32>) -> vector<32xi8> {
  %bytes = arith.trunci %words : vector<32xi32> to vector<32xi8>
  return %bytes : vector<32xi8>
}

// CHECK-LABEL: @halves
// CHECK: llvm.store volatile {{.*}} : vector<16xf16>
// CHECK-COUNT-2: llvm.load volatile {{.*}} -> vector<8xf16>
func.func @halves(%p: !llvm.ptr, %halves: vector<16xf16>) {
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=fma,copy=direct">} {
    %floats = arith.extf %halves : vector<16xf16> to vector<16xf32>
    llvm.store %floats, %p : vector<16xf32>, !llvm.ptr
  }
  return
}
