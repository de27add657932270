// The checker accepts a sum in any order, and nothing much further off.
// RUN: %tensors write %s GIVEN %t.in
// DEFINE: %{check} = qgemm-run %s --entry sum --input %t.in --check --results
// RUN: %tensors write %s NEAR %t.near && %{check} %t.near | FileCheck %s --check-prefix=PASSED
// RUN: %tensors write %s FAR %t.far && not %{check} %t.far | FileCheck %s --check-prefix=FAILED
// GIVEN: x F32 1x64 1
// NEAR: y F32 1x1 64.00001
// FAR: y F32 1x1 64.0002
// PASSED: check y: passed
// FAILED: check y: FAILED

// Keys that may come out in either order are refused, and not guessed at.
// RUN: not qgemm-run %s --entry tie --input %t.in --check --target cpu 2>&1 | FileCheck %s --check-prefix=TIE
// TIE: targets may order row 0 of the result of math.exp {{.*}} differently; return that tensor too

func.func @sum(%x: tensor<1x64xf32> {qgemm.name = "x"}) -> (tensor<1x1xf32> {qgemm.name = "y"}) {
  %zero = arith.constant dense<0.0> : tensor<1x1xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (m, 0)>],
                       iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<1x64xf32>) outs(%zero : tensor<1x1xf32>) {
  ^bb0(%term: f32, %total: f32):
    %0 = arith.addf %term, %total : f32
    linalg.yield %0 : f32
  } -> tensor<1x1xf32>
  return %y : tensor<1x1xf32>
}

func.func @tie(%x: tensor<1x64xf32> {qgemm.name = "x"}) -> tensor<1x2xi32> {
  %keys = math.exp %x : tensor<1x64xf32>
  %best = qgemm.top_k %keys : tensor<1x64xf32> -> tensor<1x2xi32>
  return %best : tensor<1x2xi32>
}
