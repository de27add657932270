// DEFINE: %{relax} = qgemm-opt --qgeneric-mark-in-bounds
// RUN: sed s/SIZE/48/ %s | %{relax} | FileCheck %s --check-prefix=WHOLE --implicit-check-not=qtile.mask
// RUN: sed s/SIZE/50/ %s | %{relax} | FileCheck %s --check-prefix=RAGGED

// 48 is whole vectors and whole steps, although it is no multiple of the tile.
// WHOLE-COUNT-2: qtile.load {{.*}}{columns_in_bounds, rows_in_bounds}

// Only the activations' rows are visited one by one.
// RAGGED: qtile.load {{.*}}] {rows_in_bounds} :
// RAGGED: qtile.load {{.*}}] :
// RAGGED: qtile.mask

!tile = vector<32x64xf32>
!sum = vector<32x32xf32>
func.func @product(%p: !llvm.ptr, %stride: i64, %m: index, %i: index, %j: index) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %size = arith.constant SIZE : index
  %va = qtile.view %p[%m, %size] stride %stride : !llvm.ptr -> !qtile.view<f32>
  %vw = qtile.view %p[%size, %size] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {
      schedule = #qtile.schedule<"v1:instruction=fma,tile=32x32x64,vector=1x8,registers=4x2,copy=plain">} {
    %zero = arith.constant dense<0.0> : !sum
    %d = scf.for %k = %c0 to %size step %c64 iter_args(%sum = %zero) -> !sum {
      %left = arith.subi %size, %k : index
      %a = qtile.load %va[%i, %k] : !qtile.view<f32> -> !tile
      %w = qtile.load %vw[%j, %k] : !qtile.view<f32> -> !tile
      %masked = qtile.mask %w, %left : !tile
      %partial = qtile.dot #qgeneric.fma<8, f32> %a, %masked valid_k %left : !tile, !tile -> !sum
      %next = arith.addf %partial, %sum : !sum
      scf.yield %next : !sum
    }
    qtile.store %d, %va[%i, %j] : !sum, !qtile.view<f32>
  }
  return
}
