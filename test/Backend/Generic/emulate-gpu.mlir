// REQUIRES: nvidia-backend
// RUN: qgemm-opt %s --qgeneric-emulate-gpu | FileCheck %s --implicit-check-not=qtile.pipeline \
// RUN:   --implicit-check-not=qtile.producer_acquire --implicit-check-not=qtile.producer_commit \
// RUN:   --implicit-check-not=qtile.consumer_wait --implicit-check-not=qtile.consumer_release \
// RUN:   --implicit-check-not=wgmma --implicit-check-not='by bulk' \
// RUN:   --implicit-check-not=qtile.decode --implicit-check-not=qtile.with_scales

// The swizzled buffer stays, and an FMA stands in for the tensor core.
// CHECK: qtile.kernel {{.*}}instruction=fma,tile=64x64x128
// CHECK: qtile.alloc 8192 align 1024 : !llvm.ptr{{$}}
// CHECK: %[[BUFFER:.*]] = qtile.view {{.*}}swizzle = 128
// CHECK: qtile.store %{{.*}}, %[[BUFFER]][
// CHECK: qtile.load %[[BUFFER]][
// CHECK: qtile.dot #qgeneric.fma<{{.*}} : vector<64x128xf32>, vector<64x128xf32>

!codes = !qtile.view<f8E5M2>
!side = vector<64x128xf8E5M2>
func.func @step(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !codes
  %vd = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=wgmma,tile=64x64x128,warps=4x1,copy=tma">} {
    %pipeline = qtile.pipeline 1
    %shared = qtile.alloc 8192 align 1024 : !llvm.ptr<3>
    %buffer = qtile.view %shared[%n, %n] stride %stride {scratch, swizzle = 128}
        : !llvm.ptr<3> -> !codes
    %x = qtile.load %v[%i, %i] : !codes -> !side
    %free = qtile.producer_acquire %pipeline
    qtile.store %x, %buffer[%i, %i] by bulk : !side, !codes
    qtile.producer_commit %pipeline
    %full = qtile.consumer_wait %pipeline
    %y = qtile.load %buffer[%i, %i] : !codes -> !side
    %d = qtile.dot #qnvidia.wgmma<64, f8E5M2, f8E5M2, f32> %y, %y : !side, !side -> vector<64x64xf32>
    qtile.store %d, %vd[%i, %i] : vector<64x64xf32>, !qtile.view<f32>
    qtile.consumer_release %pipeline
  }
  return
}

// Decoding becomes generic arithmetic, and so do the scales that an instruction would apply.
// CHECK-LABEL: @formats
// CHECK: arith.sitofp {{.*}} vector<16x64x
// CHECK: qtile.dot #qgeneric.fma<
// CHECK: %[[SCALED:.*]] = arith.mulf {{.*}} : vector<16x64xf32>
// CHECK: qtile.store %[[SCALED]], %[[DECODED:.*]][
// CHECK: %[[LHS:.*]] = qtile.load %[[DECODED]][
// CHECK: qtile.dot #qgeneric.fma<{{.*}}> %[[LHS]],
!fp4 = vector<16x64xf4E2M1FN>
!square = vector<16x16xf32>
func.func @formats(%p: !llvm.ptr, %stride: i64, %n: index, %codes: vector<16x64xi4>, %x: !fp4,
                   %powers: vector<16x64xf8E8M0FNU>) {
  %vd = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=mma.sync,tile=16x16x64,warps=1x1">} {
    %values = qtile.decode signed %codes : vector<16x64xi4> to vector<16x64xbf16>
    %decoded = qtile.dot #qnvidia.mma.sync<bf16, bf16, f32> %values, %values
        : vector<16x64xbf16>, vector<16x64xbf16> -> !square
    %scaled = qtile.with_scales %x, %powers : !fp4, vector<16x64xf8E8M0FNU>
    %native = qtile.dot #qnvidia.mma.block_scale<f4E2M1FN, f4E2M1FN, 32> %scaled, %scaled
        : !fp4, !fp4 -> !square
    %d = arith.addf %decoded, %native : !square
    qtile.store %d, %vd[%n, %n] : !square, !qtile.view<f32>
  }
  return
}
