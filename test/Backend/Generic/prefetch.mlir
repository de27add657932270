// RUN: qgemm-opt %s --qgeneric-prefetch | FileCheck %s --implicit-check-not=prefetch

#panels = #qgemm.layout<(r, c) -> [r/32, c, r mod 32]>
!floats = vector<8xf32>

// The second read is of the same line, and the third is not of a panel.
// CHECK: llvm.intr.prefetch
// CHECK-COUNT-3: qtile.read
func.func @reads(%p: !llvm.ptr, %stride: i64, %n: index) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %v = qtile.view %p[%n, %n] stride %stride {order = #panels} : !llvm.ptr -> !qtile.view<f32>
  %plain = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=fma">} {
    %first = qtile.read %v[%c0, %n] <[r mod 8]> : !qtile.view<f32> -> !floats
    %second = qtile.read %v[%c8, %n] <[r mod 8]> : !qtile.view<f32> -> !floats
    %third = qtile.read %plain[%c0, %n] <[c mod 8]> : !qtile.view<f32> -> !floats
    %sum = vector.fma %first, %second, %third : !floats
    qtile.write %sum, %plain[%c0, %n] <[c mod 8]> : !floats, !qtile.view<f32>
  }
  return
}

// Eight rows of 16 bytes are two lines of the next tile.
// CHECK-LABEL: @row_major
// CHECK-COUNT-2: llvm.intr.prefetch
func.func @row_major(%p: !llvm.ptr, %stride: i64, %n: index) {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i8>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=fma,tile=1x16x16">} {
    %bytes = qtile.read %v[%n, %n] <[r mod 8, c mod 16]> : !qtile.view<i8> -> vector<128xi8>
    qtile.write %bytes, %v[%n, %n] <[c mod 128]> : vector<128xi8>, !qtile.view<i8>
  }
  return
}
