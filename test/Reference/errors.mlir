// Rules on dynamic sizes are checked on every call, and the message names the
// tensor, the size found and the size wanted.

// DEFINE: %{fails} = %exits 2 qgemm-run %s --target reference --entry
// Otherwise the tool would run ops that are not the dialect's without the reference.
// DEFINE: %{verbatim} = %exits 2 qgemm-run %s --check --results %t.absent --entry
// DEFINE: %{check} = 2>&1 | FileCheck %s --check-prefix

// RUN: %{fails} product --dim L=9 %{check}=M1
// M1: the column count of 'w' is 9, but must be 128, like that of 'a' (M1)
// RUN: %{fails} product --dim G=3 %{check}=Q5
// Q5: the column count of 'arg2' is 3, but must be 2, for one scale per block (Q5)
// RUN: %{fails} product --dim G=2 --dim R=5 %{check}=M2
// M2: the row count of 'c' is 5, but must be 4, to hold the product (M2)
func.func @product(%a: tensor<4x?xi8> {qgemm.name = "a", qgemm.dims = ["", "K"]},
                   %w: tensor<4x?xi8> {qgemm.name = "w", qgemm.dims = ["", "L"]},
                   %s: tensor<4x?xf32> {qgemm.dims = ["", "G"]},
                   %c: tensor<?x4xf32> {qgemm.name = "c", qgemm.dims = ["R", ""]})
    -> tensor<?x4xf32> {
  %d = qgemm.matmul lhs(%a : tensor<4x?xi8>)
      rhs(%w : tensor<4x?xi8> scale %s : tensor<4x?xf32> per 1x128 origin [0, 1])
      into %c : tensor<?x4xf32>
  return %d : tensor<?x4xf32>
}

// RUN: %{fails} sizes --dim B=3 %{check}=P4
// P4: the column count of 'bytes' is 3, but must be 2, to store the matrix under its layout (P4)
// RUN: %{fails} sizes --dim B=0 %{check}=NEGATIVE
// NEGATIVE: the column count of the result of qgemm.unpack at line {{[0-9]+}} is -2, but must be from 0 to 2^30
// RUN: %{fails} sizes --dim B=1073741824 %{check}=LARGE
// LARGE: is 2147483646, but must be from 0 to 2^30
func.func @sizes(%bytes: tensor<1x?xi8> {qgemm.name = "bytes", qgemm.dims = ["", "B"]})
    -> tensor<1x?xf32> {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %length = tensor.dim %bytes, %c1 : tensor<1x?xi8>
  %fewer = arith.subi %length, %c1 : index
  %k = arith.muli %fewer, %c2 : index
  %q = qgemm.unpack %bytes : tensor<1x?xi8> sizes(%k) -> tensor<1x?xi4>
  %x = qgemm.dequantize(%q : tensor<1x?xi4>) -> tensor<1x?xf32>
  return %x : tensor<1x?xf32>
}

// RUN: %{fails} global %{check}=F5
// F5: the row count of 'arg1' is 128, but must be 1, for a global scale (F5)
func.func @global(%x: tensor<4x4xf32>, %g: tensor<?x1xf32>) -> tensor<4x1xf32> {
  %s = qgemm.find_scale ratio %x per 1x* largest 1.0 global(%g : tensor<?x1xf32>)
      : tensor<4x4xf32> -> tensor<4x1xf32>
  return %s : tensor<4x1xf32>
}

// RUN: %{fails} cast %{check}=CAST
// CAST: the row count of the result of tensor.cast at line {{[0-9]+}} is 128, but must be 4
func.func @cast(%x: tensor<?x4xf32>) -> tensor<4x4xf32> {
  %y = tensor.cast %x : tensor<?x4xf32> to tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// RUN: %{fails} divide --dim M=0 %{check}=DIVIDE
// DIVIDE: arith.ceildivsi at line {{[0-9]+}} divides by zero
// RUN: qgemm-run %s --target reference --entry divide --dim M=3 | FileCheck %s --check-prefix=SIZES
// SIZES: result result0: tensor<3x5xf32>
func.func @divide(%x: tensor<?x4xf32> {qgemm.dims = ["M", ""]}) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c7 = arith.constant 7 : index
  %m = tensor.dim %x, %c0 : tensor<?x4xf32>
  %rows = arith.ceildivsi %c7, %m : index
  %two = arith.divsi %c7, %m : index
  %three = arith.ceildivui %c7, %m : index
  %one = arith.divui %three, %two : index
  %sum = arith.addi %two, %three : index
  %columns = arith.muli %sum, %one : index
  %zero = arith.constant 0.0 : f32
  %y = tensor.splat %zero[%rows, %columns] : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// RUN: %{verbatim} foreign %{check}=FOREIGN
// FOREIGN: math.tan at line {{[0-9]+}} is not an op that the reference can run
func.func @foreign(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %y = math.tan %x : tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// RUN: %{verbatim} constant %{check}=CONSTANT
// CONSTANT: arith.constant at line {{[0-9]+}} must hold one repeated value
func.func @constant() -> tensor<1x2xf32> {
  %y = arith.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  return %y : tensor<1x2xf32>
}
