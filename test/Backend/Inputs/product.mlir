// One kernel. The tests replace ELEMENT, BLOCK and HINT.
func.func @product(%p: !llvm.ptr, %stride: i64, %n: index) {
  %data = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<ELEMENT>
  %floats = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel {
    %x = qtile.as_tensor %data : !qtile.view<ELEMENT> -> tensor<?x?xELEMENT>
    %f = qtile.as_tensor %floats : !qtile.view<f32> -> tensor<?x?xf32>
    %d = qtile.scaled_dot lhs(%x : tensor<?x?xELEMENT> scale %f : tensor<?x?xf32> per BLOCK)
        rhs(%x : tensor<?x?xELEMENT>) into %f {qgemm.schedule = "HINT"}
        : tensor<?x?xf32> -> tensor<?x?xf32>
    qtile.materialize %d in %floats : tensor<?x?xf32>, !qtile.view<f32>
  }
  return
}
