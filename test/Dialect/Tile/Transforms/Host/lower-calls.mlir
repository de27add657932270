// RUN: qgemm-opt %s --qtile-lower-calls | FileCheck %s --implicit-check-not=qtile.argument \
// RUN:   --implicit-check-not=qtile.require --implicit-check-not=qtile.workspace \
// RUN:   --implicit-check-not=qtile.result_shape

// CHECK-LABEL: func.func @wrong_size
// CHECK: llvm.load %arg0
// CHECK: scf.if
// CHECK: %[[STATUS:.*]] = llvm.call @qgemmRtReject
// CHECK: qtile.exit %[[STATUS]]
func.func @wrong_size(%call: !llvm.ptr, %n: index, %ok: i32) -> i32 {
  %data, %rows, %columns, %stride = qtile.argument %call[1]
  qtile.require "the row count" %rows in [%n, %n]
  return %ok : i32
}

// A query gets the shape and the workspace's size, and ends. A run checks that size.
// CHECK-LABEL: func.func @query
// CHECK: scf.if
// CHECK-COUNT-2: llvm.store
// CHECK: scf.if
// CHECK: llvm.store
// CHECK: qtile.exit %c0_i32
// CHECK: llvm.call @qgemmRtReject
func.func @query(%call: !llvm.ptr, %n: index) -> i32 {
  qtile.result_shape %call[0] = %n, %n
  %workspace = qtile.workspace %call, %n
  %first = llvm.load %workspace : !llvm.ptr -> i32
  return %first : i32
}
