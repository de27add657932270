// The internal dialect. docs/internals/architecture.md walks through its
// levels.

#ifndef QGEMM_DIALECT_TILE_IR_TILE_H
#define QGEMM_DIALECT_TILE_IR_TILE_H

#include "mlir/Dialect/LLVMIR/LLVMTypes.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "qgemm/Dialect/QGemm/IR/QGemm.h"
#include "qgemm/Dialect/Tile/IR/TargetInfo.h"
#include "qgemm/Schedule/Product.h"
#include "qgemm/Schedule/Schedule.h"
#include "qgemm/Support/Emitter.h"

namespace mlir::qgemm::tile {

/// A Point that is known at run time.
using Position = std::array<Value, 2>;

inline constexpr unsigned kSharedMemory = 3;

/// How an instruction's operand or result is distributed over a warp.
struct OperandLayout {
  /// Where each lane's fragment starts. It is empty on a CPU.
  Layout lanes;
  /// The elements that a lane holds, from there.
  Layout fragment;
};

struct InstructionInfo {
  /// The rows and columns of the result that one thread or warp gets.
  Point shape;
  int64_t k;
  Type lhsElement, rhsElement, accumulatorElement;
  OperandLayout lhs, rhs, result;
  /// The registers that hold the accumulator.
  VectorType registers;
  /// The steps after which those could overflow, or 0 for no limit.
  int64_t exactSteps = 0;
  /// Whether the accumulator is undefined until `mma_finish`, and operands may
  /// be read straight from shared memory.
  bool isAsynchronous = false;
  /// If the instruction applies block scales itself, the K of a block. Or 0.
  int64_t scaleBlock = 0;
  OperandLayout lhsScales, rhsScales;
};

struct MmaStep {
  Value lhs, rhs, accumulator;
  /// For an asynchronous instruction: whether to ignore the accumulator's
  /// value.
  bool isFirst = false;
  /// Whether to compute the same result without the instruction.
  bool emulate = false;
  /// Of lhs and then of rhs, for an instruction that applies scales.
  ValueRange scales;
};

struct ViewPosition;

} // namespace mlir::qgemm::tile

#include "qgemm/Dialect/Tile/IR/TileDialect.h.inc"
#include "qgemm/Dialect/Tile/IR/TileEnums.h.inc"
#include "qgemm/Dialect/Tile/IR/TileInterfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "qgemm/Dialect/Tile/IR/TileAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "qgemm/Dialect/Tile/IR/TileTypes.h.inc"
#define GET_OP_CLASSES
#include "qgemm/Dialect/Tile/IR/TileOps.h.inc"

namespace mlir::qgemm::tile {

/// Where a tile or a fragment starts in a view.
struct ViewPosition {
  mutable ViewOp view;
  Position position;
  std::array<bool, 2> inBounds = {false, false};
};

/// The shape of a tile or of a tensor. A vector is a row, a scalar is 1x1, and
/// a stack has the shape of its matrices.
Point getShape(Value matrix);

/// The stack that a view stands for, or shows one member of. It may be null.
StackOp getStack(ViewOp view);

/// `index * step + origin` along one axis of a load.
struct IndexMap {
  static IndexMap of(LoadOp load, unsigned axis);
  Value apply(Emitter &b, Value index) const {
    return b.add(b.mul(index, step), origin);
  }
  /// This map, and then `outer`.
  IndexMap within(IndexMap outer) const {
    return {origin * outer.step + outer.origin, step * outer.step};
  }
  bool operator==(const IndexMap &) const = default;

  int64_t origin = 0, step = 1;
};

/// The schedule of `op` if it is a kernel, or else of the kernel around it.
const Schedule &getSchedule(Operation *op);

/// What the results of `qtile.decode` must be multiplied by.
double getDecodingFactor(DecodeOp op);

/// The type of `mma_begin`.
Type getAccumulatorType(const InstructionInfo &info);

/// Adds the operands and attributes of an access op at `position`.
template <typename Properties>
Properties &addPosition(OpBuilder &b, OperationState &state,
                        const ViewPosition &position) {
  state.addOperands(position.view.getResult());
  state.addOperands(position.position);
  auto &properties = state.getOrAddProperties<Properties>();
  if (position.inBounds[kRow])
    properties.rows_in_bounds = b.getUnitAttr();
  if (position.inBounds[kColumn])
    properties.columns_in_bounds = b.getUnitAttr();
  return properties;
}

/// Checks that `vector` has the view's element type and the fragment's length.
LogicalResult verifyFragmentAccess(Operation *op, Value view, Value vector,
                                   FragmentAttr fragment);
/// Checks that `width` is 0 or a width that Swizzle supports.
LogicalResult verifySwizzle(Operation *op, uint64_t width);

} // namespace mlir::qgemm::tile

#endif // QGEMM_DIALECT_TILE_IR_TILE_H
