// RUN: qgemm-opt %s --split-input-file --verify-diagnostics

// The verifiers of the ops on calls, kernels, groups and pipelines.

func.func @argument(%p: !llvm.ptr) {
  // expected-error @below {{maximum value is 3}}
  %a:4 = qtile.argument %p[0] {rank = 4}
  return
}

// -----

func.func @stack_argument(%p: !llvm.ptr) {
  // expected-error @below {{whose value is non-negative}}
  %a:2 = qtile.stack_argument %p[-1]
  return
}

// -----

func.func @stream(%p: !llvm.ptr) {
  qtile.kernel {
    // expected-error @below {{it is outside every qtile.kernel}}
    %a = qtile.stream %p
  }
  return
}

// -----

func.func @require(%n: index) {
  qtile.kernel {
    // expected-error @below {{it is outside every qtile.kernel}}
    qtile.require "M" %n in [%n, %n]
  }
  return
}

// -----

func.func @exit(%i: i32) {
  // expected-error @below {{must be in a function that returns one i32}}
  qtile.exit %i
  return
}

// -----

func.func @result_shape(%p: !llvm.ptr, %n: index) {
  // expected-error @below {{has rank 2, but `times` is needed by rank 3}}
  qtile.result_shape %p[0] = %n, %n times %n
  return
}

// -----

func.func @workspace(%p: !llvm.ptr, %n: index) {
  qtile.kernel {
    // expected-error @below {{it is outside every qtile.kernel}}
    %a = qtile.workspace %p, %n
  }
  return
}

// -----

func.func @view(%p: !llvm.ptr, %n: index, %s: i64) {
  // expected-error @below {{has elements of 'index', but needs integers or floats}}
  %v = qtile.view %p[%n, %n] stride %s : !llvm.ptr -> !qtile.view<index>
  return
}

// -----

func.func @view(%p: !llvm.ptr, %n: index, %s: i64) {
  // expected-error @below {{has a swizzle of 48 bytes, but needs 0, 32, 64 or 128}}
  %v = qtile.view %p[%n, %n] stride %s {swizzle = 48} : !llvm.ptr -> !qtile.view<f32>
  return
}

// -----

func.func @kernel() {
  qtile.kernel {
    // expected-error @below {{it is outside every qtile.kernel}}
    qtile.kernel {}
  }
  return
}

// -----

func.func @kernel(%any: !qtile.groups) {
  // expected-error @below {{needs groups that are the result of qtile.groups}}
  qtile.kernel over %any {}
  return
}

// -----

func.func @kernel() {
  // expected-error @below {{the schedule is invalid: stages is '0'}}
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:stages=0">} {}
  return
}

// -----

func.func @task_range() {
  // expected-error @below {{it is inside a qtile.kernel}}
  %a:3 = qtile.task_range
  return
}

// -----

func.func @alloc() {
  qtile.kernel {
    // expected-error @below {{has an alignment of 12, but needs a power of two}}
    %a = qtile.alloc 8 align 12 : !llvm.ptr
  }
  return
}

// -----

func.func @alloc() {
  qtile.kernel {
    // expected-error @below {{is in address space 1, but needs 0 or 3}}
    %a = qtile.alloc 8 align 8 : !llvm.ptr<1>
  }
  return
}

// -----

func.func @groups(%n: index, %x: tensor<4xf32>) {
  // expected-error @below {{needs a pointer or a 1-D tensor of i32}}
  %g = qtile.groups "offsets" %x[%n] of %n : tensor<4xf32>
  return
}

// -----

func.func @group_enter(%p: !llvm.ptr, %n: index, %x: tensor<4x4xf32>) {
  %g = qtile.groups "offsets" %p[%n] of %n : !llvm.ptr
  // expected-error @below {{cannot turn 'tensor<4x4xf32>' into}}
  %a = qtile.group_enter %x in %g : tensor<4x4xf32> -> tensor<4x4xf16>
  return
}

// -----

func.func @group_exit(%p: !llvm.ptr, %n: index, %x: tensor<4x4xf32>) {
  %g = qtile.groups "offsets" %p[%n] of %n : !llvm.ptr
  // expected-error @below {{has rank 2 inside the region and 1 outside}}
  %a = qtile.group_exit %x in %g : tensor<4x4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @stack(%p: !llvm.ptr, %n: index, %s: i64) {
  %a = qtile.stack %p[%n] every %s
  // expected-error @below {{cannot stack what is a stack already}}
  %b = qtile.stack %a[%n] every %s
  return
}

// -----

func.func @stack_slice(%p: !llvm.ptr, %n: index) {
  // expected-error @below {{its stack is the result of qtile.stack}}
  %a = qtile.stack_slice %p[%n]
  return
}

// -----

func.func @padded_rows(%p: !llvm.ptr, %n: index) {
  %g = qtile.groups "offsets" %p[%n] of %n : !llvm.ptr
  qtile.kernel {
    // expected-error @below {{whose value is positive}}
    %a = qtile.padded_rows %g per 0 at_most %n
  }
  return
}

// -----

func.func @find_group(%n: index, %any: !qtile.groups) {
  qtile.kernel {
    // expected-error @below {{its groups is the result of qtile.groups}}
    %a:3 = qtile.find_group %n in %any per 16
  }
  return
}

// -----

func.func @zero_ungrouped(%p: !llvm.ptr, %n: index, %s: i64) {
  %g = qtile.groups "offsets" %p[%n] of %n : !llvm.ptr
  %v = qtile.view %p[%n, %n] stride %s : !llvm.ptr -> !qtile.view<i4>
  qtile.kernel {
    // expected-error @below {{needs whole bytes}}
    qtile.zero_ungrouped %v outside %g : !qtile.view<i4>
  }
  return
}

// -----

func.func @batch_select(%n: index, %s: i64) {
  // expected-error @below {{cannot turn 'i64' into 'index'}}
  %a = qtile.batch_select %n, %s : index, i64 -> index
  return
}

// -----

func.func @batch_extract(%n: index) {
  %a = qtile.batch_select %n, %n : index, index -> index
  // expected-error @below {{asks for problem 2 of 2}}
  %b = qtile.batch_extract %a[2] : index -> index
  return
}

// -----

func.func @pipeline() {
  qtile.kernel {
    // expected-error @below {{whose value is positive}}
    %a = qtile.pipeline 0
  }
  return
}

// -----

func.func @producer_acquire(%other: !qtile.pipeline) {
  qtile.kernel {
    // expected-error @below {{its pipeline is the result of qtile.pipeline}}
    %a = qtile.producer_acquire %other
  }
  return
}

// -----

func.func @producer_commit(%n: index) {
  qtile.kernel {
    %a = qtile.pipeline 2
    // expected-error @below {{skips bytes, but has no bulk_bytes}}
    qtile.producer_commit %a less %n
  }
  return
}

// -----

func.func @consumer_wait(%other: !qtile.pipeline) {
  qtile.kernel {
    // expected-error @below {{its pipeline is the result of qtile.pipeline}}
    %a = qtile.consumer_wait %other
  }
  return
}

// -----

func.func @consumer_release(%other: !qtile.pipeline) {
  qtile.kernel {
    // expected-error @below {{its pipeline is the result of qtile.pipeline}}
    qtile.consumer_release %other
  }
  return
}

// -----

func.func @warp_specialize() {
  qtile.kernel {
    // expected-error @below {{has 3 roles, but 2 entries in `warps`}}
    qtile.warp_specialize warps [4, 4] {}, {}, {}
  }
  return
}

// -----

func.func @warp_specialize() {
  qtile.kernel {
    // expected-error @below {{needs every entry in `registers` to be positive}}
    qtile.warp_specialize warps [4, 4] registers [40, 0] {}, {}
  }
  return
}
