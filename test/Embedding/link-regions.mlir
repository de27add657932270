// REQUIRES: x86-backend
// RUN: qgemm-opt %s --qtile-set-target=target=avx2 --qtile-link-regions \
// RUN:   --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=qgemm_regions

// CHECK: func.func private @qgemm_region_0(%[[X:.*]]: tensor<4xf32>)
// CHECK: bufferization.to_buffer %[[X]] read_only
// CHECK: llvm.call @[[ENTRY:qgemm_region_0.entry]](
// CHECK: %[[Y:.*]] = memref.alloc(%{{.*}}) {{.*}} : memref<?xf32>
// CHECK: memref.alloc(%{{.*}}) {alignment = 256 : i64} : memref<?xi8>
// CHECK: llvm.call @[[ENTRY]](
// CHECK: cf.assert
// CHECK: bufferization.to_tensor %[[Y]] restrict writable
// CHECK: llvm.func internal @[[ENTRY]]({{.*}}target_features = #llvm.target_features<["+avx2"
func.func private @qgemm_region_0(tensor<4xf32>) -> tensor<?xf32>
llvm.func @qgemmRtReport(i32) -> i32
module @qgemm_regions {
  llvm.func @qgemm_region_0(%call: !llvm.ptr) -> i32 {
    %ok = llvm.mlir.constant(0 : i32) : i32
    llvm.return %ok : i32
  }
}

// -----

// expected-error @+1 {{the symbol "qgemmRtReport" is one that qgemm's kernels need}}
func.func private @qgemmRtReport()
module @qgemm_regions {}
