// Seeded arguments suit an epilogue.

// RUN: qgemm-run %s --target reference --save-arguments %t.in --output %t.out
// RUN: %tensors print %t.in | FileCheck %s --match-full-lines
// RUN: %tensors print %t.out | FileCheck %s --match-full-lines --check-prefix=RESULT

// A divisor and a single factor are from 1/4 up to 4, and a bias has both signs.
// CHECK-DAG: divisor F32 16{{( (0\.[2-9]|[1-3]\.)[0-9]*)+}}
// CHECK-DAG: factor F32 {{(0\.[2-9]|[1-3]\.)[0-9]*}}
// CHECK-DAG: bias F32 16 {{(.* )?(-[^ ]+ [0-9]|[0-9][^ ]* -).*}}
// The product is near 1, where weights near 1 would have made it near 64.
// RESULT: d F32 1x16{{( -?[0-4]\.[0-9]+)+}}
!row = tensor<1x16xf32>
#column = affine_map<(m, n) -> (n)>
#each = affine_map<(m, n) -> (m, n)>
func.func @f(%a: tensor<1x?xbf16> {qgemm.dims = ["", "K*32"]},
             %w: tensor<16x?xbf16> {qgemm.dims = ["", "K*32"]},
             %divisor: tensor<16xf32> {qgemm.name = "divisor"},
             %factor: tensor<f32> {qgemm.name = "factor"},
             %bias: tensor<16xf32> {qgemm.name = "bias"}) -> (!row {qgemm.name = "d"}, !row) {
  %zeros = arith.constant dense<0.0> : !row
  %d = qgemm.matmul lhs(%a : tensor<1x?xbf16>) rhs(%w : tensor<16x?xbf16>) into %zeros : !row
  %y = linalg.generic {iterator_types = ["parallel", "parallel"],
          indexing_maps = [#each, #column, affine_map<(m, n) -> ()>, #column, #each]}
      ins(%d, %divisor, %factor, %bias : !row, tensor<16xf32>, tensor<f32>, tensor<16xf32>)
      outs(%zeros : !row) {
  ^bb0(%sum: f32, %v: f32, %f: f32, %b: f32, %unused: f32):
    %0 = arith.divf %sum, %v : f32
    %1 = arith.mulf %0, %f : f32
    %2 = arith.addf %1, %b : f32
    linalg.yield %2 : f32
  } -> !row
  return %d, %y : !row, !row
}
