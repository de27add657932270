// Turns the ops on the call into loads and stores of the structs in Runtime.h.

#include "qgemm/Dialect/Tile/Transforms/HostCode.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Runtime/Runtime.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_LOWERCALLS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

Value load(Emitter &b, Type type, Value base, size_t offset) {
  return b.make<LLVM::LoadOp>(type, b.advance(base, offset));
}

Value loadSize(Emitter &b, Value base, size_t offset) {
  return b.sext(load(b, b.getI64Type(), base, offset), b.getIndexType());
}

void storeSize(Emitter &b, Value size, Value base, size_t offset) {
  b.make<LLVM::StoreOp>(b.sext(size, b.getI64Type()), b.advance(base, offset));
}

Value getTensor(Emitter &b, Value call, uint64_t number) {
  return b.advance(load(b, call.getType(), call, offsetof(QGemmCall, tensors)),
                   number * sizeof(QGemmTensor));
}

/// Nothing for an axis that a tensor of a lower rank lacks.
std::optional<size_t> getShapeOffset(unsigned axis, uint64_t rank) {
  if (axis + rank < 2)
    return std::nullopt;
  return offsetof(QGemmTensor, shape) + (axis + rank - 2) * sizeof(int64_t);
}

Value loadStride(Emitter &b, Value tensor, uint64_t axis) {
  return load(b, b.getI64Type(), tensor,
              offsetof(QGemmTensor, strides) + axis * sizeof(int64_t));
}

Value isQuery(Emitter &b, Value call) {
  Value isRun = b.eq(loadSize(b, call, offsetof(QGemmCall, isQuery)), 0);
  return b.bitXor(isRun, 1);
}

void lower(Emitter &b, ArgumentOp op) {
  Value tensor = getTensor(b, op.getCall(), op.getNumber());
  auto getSize = [&](unsigned axis) {
    std::optional<size_t> offset = getShapeOffset(axis, op.getRank());
    return offset ? loadSize(b, tensor, *offset) : b.index(1);
  };
  replaceOp(op, {load(b, tensor.getType(), tensor, offsetof(QGemmTensor, data)),
                 getSize(kRow), getSize(kColumn),
                 op.getRank() >= 2 ? loadStride(b, tensor, op.getRank() - 2)
                                   : b.i64(0)});
}

void lower(Emitter &b, StackArgumentOp op) {
  Value tensor = getTensor(b, op.getCall(), op.getNumber());
  replaceOp(op, {loadSize(b, tensor, offsetof(QGemmTensor, shape)),
                 loadStride(b, tensor, 0)});
}

void lower(Emitter &b, StreamOp op) {
  replaceOp(op,
            load(b, op.getType(), op.getCall(), offsetof(QGemmCall, stream)));
}

void lower(Emitter &b, ResultShapeOp op) {
  b.when(isQuery(b, op.getCall()), [&] {
    Value tensor = getTensor(b, op.getCall(), op.getNumber());
    Position sizes = {op.getRows(), op.getColumns()};
    for (unsigned axis : {kRow, kColumn})
      if (std::optional<size_t> offset = getShapeOffset(axis, op.getRank()))
        storeSize(b, sizes[axis], tensor, *offset);
    if (op.getCount())
      storeSize(b, op.getCount(), tensor, offsetof(QGemmTensor, shape));
  });
  op.erase();
}

void lower(Emitter &b, WorkspaceOp op) {
  Value call = op.getCall();
  size_t size = offsetof(QGemmCall, workspaceBytes);
  b.when(isQuery(b, call), [&] {
    storeSize(b, op.getBytes(), call, size);
    b.make<ExitOp>(b.i32(QGEMM_OK));
  });
  b.make<RequireOp>("the size of the workspace", loadSize(b, call, size),
                    op.getBytes(), b.index(INT64_MAX));
  replaceOp(op, load(b, op.getType(), call, offsetof(QGemmCall, workspace)));
}

void lower(Emitter &b, RequireOp op) {
  auto rejectIf = [&](Value isWrong, StringRef relation, Value wanted) {
    b.when(isWrong, [&] {
      b.make<ExitOp>(callRuntime(b, "qgemmRtReject", b.getI32Type(),
                                 {getString(b, op.getWhat()), op.getFound(),
                                  getString(b, relation), wanted}));
    });
  };
  Value found = op.getFound();
  if (op.getLeast() == op.getMost()) {
    rejectIf(b.bitXor(b.eq(found, op.getLeast()), 1), "", op.getLeast());
  } else {
    rejectIf(b.lt(found, op.getLeast()), "at least ", op.getLeast());
    rejectIf(b.gt(found, op.getMost()), "at most ", op.getMost());
  }
  op.erase();
}

struct LowerCalls : impl::LowerCallsBase<LowerCalls> {
  void runOnOperation() override {
    lowerEach<ArgumentOp, StackArgumentOp, StreamOp, ResultShapeOp, WorkspaceOp,
              RequireOp>(getOperation(),
                         [](Emitter &b, auto op) { lower(b, op); });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
