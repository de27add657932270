// What the section on epilogues does not list is refused by name.

// DEFINE: %{fails} = %exits 2 qgemm-run %s --target reference --entry
// Otherwise the tool would run ops that are not the dialect's without the reference.
// DEFINE: %{verbatim} = %exits 2 qgemm-run %s --check --results %t.absent --entry
// DEFINE: %{check} = 2>&1 | FileCheck %s --check-prefix

!square = tensor<4x4xf32>

// RUN: %{fails} sum --dim N=3 %{check}=SUM
// SUM: the length of 'b' is 128, but must be 3, to match
// RUN: qgemm-run %s --target reference --entry sum --dim N=0 --dim L=0 --check \
// RUN:   | FileCheck %s --check-prefix=EMPTY
// EMPTY: result result0: tensor<0xf32>
func.func @sum(%a: tensor<?xf32> {qgemm.dims = ["N"]},
               %b: tensor<?xf32> {qgemm.name = "b", qgemm.dims = ["L"]}) -> tensor<?xf32> {
  %y = arith.addf %b, %a : tensor<?xf32>
  return %y : tensor<?xf32>
}

// RUN: %{fails} first --dim M=5 %{check}=ROWS
// ROWS: the row count of 'x' is 5, but must be 4, to match the result of linalg.generic
// RUN: %{fails} first --dim M=4 --dim N=0 %{check}=NOTHING
// NOTHING: the column count of 'x' is 0, but must be 1
func.func @first(%x: tensor<?x?xf32> {qgemm.name = "x", qgemm.dims = ["M", "N"]}) -> !square {
  %empty = tensor.empty() : !square
  %y = linalg.generic {iterator_types = ["parallel", "parallel"],
          indexing_maps = [affine_map<(m, n) -> (m, 0)>, affine_map<(m, n) -> (m, n)>]}
      ins(%x : tensor<?x?xf32>) outs(%empty : !square) {
  ^bb0(%in: f32, %unused: f32):
    linalg.yield %in : f32
  } -> !square
  return %y : !square
}

// RUN: %{fails} slice --dim M=4 --dim N=7 %{check}=PAST
// PAST: takes 4 columns from column 1 with stride 2, but must move forward within the 7 columns of 'x'
// RUN: %{fails} slice --dim M=5 --dim N=8 %{check}=PART
// PART: takes 4 rows from row 0 with stride 1, but must keep all 5
func.func @slice(%x: tensor<?x?xf32> {qgemm.name = "x", qgemm.dims = ["M", "N"]}) -> !square {
  %y = tensor.extract_slice %x[0, 1] [4, 4] [1, 2] : tensor<?x?xf32> to !square
  return %y : !square
}

// RUN: %{verbatim} transpose %{check}=TRANSPOSE
// TRANSPOSE: linalg.transpose at line {{.*}} order
func.func @transpose(%x: !square) -> !square {
  %y = linalg.transpose ins(%x : !square) outs(%x : !square) permutation = [1, 0]
  return %y : !square
}

// RUN: %{verbatim} reduce %{check}=REDUCE
// REDUCE: linalg.matmul at line {{[0-9]+}} reduces, but must have only parallel loops
func.func @reduce(%x: !square) -> !square {
  %y = linalg.matmul ins(%x, %x : !square, !square) outs(%x : !square) -> !square
  return %y : !square
}

// RUN: %{verbatim} body %{check}=BODY
// BODY: math.floor at line {{[0-9]+}} is not an op that the reference can run
func.func @body(%x: !square) -> !square {
  %y = linalg.map { math.floor } ins(%x : !square) outs(%x : !square)
  return %y : !square
}

// RUN: %{verbatim} narrow %{check}=NARROW
// NARROW: arith.truncf at line {{[0-9]+}} works on f8E5M2, but must work on f32, bf16, f16 or i1
func.func @narrow(%x: !square) -> tensor<4x4xf8E5M2> {
  %y = arith.truncf %x : !square to tensor<4x4xf8E5M2>
  return %y : tensor<4x4xf8E5M2>
}

// RUN: %{verbatim} downward %{check}=DOWNWARD
// DOWNWARD: arith.truncf at line {{[0-9]+}} must round to nearest even
func.func @downward(%x: !square) -> tensor<4x4xf16> {
  %y = arith.truncf %x downward : !square to tensor<4x4xf16>
  return %y : tensor<4x4xf16>
}
