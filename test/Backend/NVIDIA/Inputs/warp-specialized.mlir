// A producer that copies activations and weights by TMA, and scales by cp.async.
// The tests replace FIELDS and COPIERS.
!codes = !qtile.view<f8E5M2>
!floats = !qtile.view<f32>
func.func @roles(%p: !llvm.ptr, %shared: !llvm.ptr<3>, %stride: i64, %n: index) {
  %c0 = arith.constant 0 : index
  %c128 = arith.constant 128 : index
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !codes
  %vs = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !floats
  qtile.kernel tasks %n attributes {schedule = #qtile.schedule<"v1:warps=4x1,copy=tma,roles=yes,FIELDS">} {
    %pipeline = qtile.pipeline 1
    %slot = qtile.view %shared[%n, %n] stride %stride {scratch, swizzle = 128}
        : !llvm.ptr<3> -> !codes
    %grid = qtile.view %shared[%n, %n] stride %stride {scratch} : !llvm.ptr<3> -> !floats
    %first, %end, %step = qtile.task_range
    qtile.warp_specialize warps [4, COPIERS] {
      %full = qtile.consumer_wait %pipeline
      qtile.consumer_release %pipeline
    }, {
      scf.for %task = %first to %end step %step {
        %row = arith.muli %task, %n : index
        scf.for %k = %c0 to %n step %c128 {
          %free = qtile.producer_acquire %pipeline
          %a = qtile.load %v[%c0, %k] : !codes -> vector<8x128xf8E5M2>
          qtile.store %a, %slot[%c0, %c0] by bulk : vector<8x128xf8E5M2>, !codes
          %w = qtile.load %v[%row, %k] : !codes -> vector<64x128xf8E5M2>
          qtile.store %w, %slot[%c128, %c0] by bulk {weights} : vector<64x128xf8E5M2>, !codes
          %s = qtile.load %vs[%row, %k] {block = #qgemm.block<1x128>} : !floats -> vector<64x1xf32>
          qtile.store %s, %grid[%c0, %c0] by async {weights} : vector<64x1xf32>, !floats
          qtile.producer_commit %pipeline
        }
      }
    }
  }
  return
}
