// A K loop that fills a stage and then uses it. The tests replace STAGES and ROLES.
!floats = !qtile.view<f32>
!tile = vector<4x128xf32>
func.func @ring(%p: !llvm.ptr, %stride: i64, %n: index) {
  %c0 = arith.constant 0 : index
  %c128 = arith.constant 128 : index
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !floats
  qtile.kernel tasks %n attributes {schedule = #qtile.schedule<"v1:warps=4x1,stages=STAGES,roles=ROLES">} {
    %pipeline = qtile.pipeline STAGES
    %shared = qtile.alloc 8192 align 16 : !llvm.ptr<3>
    %buffer = qtile.view %shared[%n, %n] stride %stride {scratch} : !llvm.ptr<3> -> !floats
    %first, %end, %step = qtile.task_range
    scf.for %task = %first to %end step %step {
      %row = arith.muli %task, %n : index
      %zero = arith.constant dense<0.0> : !tile
      %d = scf.for %k = %c0 to %n step %c128 iter_args(%sum = %zero) -> !tile {
        %x = qtile.load %v[%row, %k] : !floats -> !tile
        %free = qtile.producer_acquire %pipeline
        qtile.store %x, %buffer[%free, %c0] by async : !tile, !floats
        qtile.producer_commit %pipeline
        %full = qtile.consumer_wait %pipeline
        %y = qtile.load %buffer[%full, %c0] : !floats -> !tile
        %next = arith.addf %sum, %y : !tile
        qtile.consumer_release %pipeline
        scf.yield %next : !tile
      }
      qtile.store %d, %v[%row, %c0] : !tile, !floats
    }
  }
  return
}
