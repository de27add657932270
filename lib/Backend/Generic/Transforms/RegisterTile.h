// The microkernel: the innermost loops of a matmul on a CPU.

#ifndef QGEMM_LIB_BACKEND_GENERIC_TRANSFORMS_REGISTERTILE_H
#define QGEMM_LIB_BACKEND_GENERIC_TRANSFORMS_REGISTERTILE_H

#include "KOrder.h"
#include "qgemm/Dialect/Tile/Transforms/Evaluator.h"

namespace mlir::qgemm::tile::generic {

/// Computes several fragments of a tile side by side, so that each operand that
/// the instruction loads serves a row or a column of them.
class RegisterTile {
public:
  /// `registers` counts rows and vectors, from `corner` on. The target has
  /// `available` vector registers.
  RegisterTile(Emitter &b, Evaluator &evaluator, Position corner,
               Point registers, int64_t lanes, int64_t available);

  /// Computes the fragments of `store`, and writes them.
  void write(StoreOp store);

private:
  using Accumulators = SmallVector<Value>;

  /// Binds the fragments of the dot or the loop that `tile` comes from.
  void prepare(Value tile);
  Accumulators get(Value tile);
  Accumulators runLoop(OpResult result);
  Accumulators runLoopInMemory(OpResult result, int64_t rowsAtOnce);
  int64_t countRowsAtOnce(DotOp dot) const;
  Accumulators sumExactly(DotOp dot);
  Accumulators sumSubBlocks(DotOp dot, Value scales);
  Accumulators sum(DotOp dot, Value first, Value length);
  void addStep(DotOp dot, Value k, int64_t step,
               MutableArrayRef<Value> accumulators);
  void addWord(DotOp dot, Value k, int64_t column, const Layout &word,
               MutableArrayRef<Value> accumulators);
  int64_t getExactK(DotOp dot) const;
  int64_t countFields(DotOp dot) const;
  int64_t countChains(DotOp dot) const;
  Accumulators repeat(Value end, int64_t step, int64_t instructionK,
                      Accumulators carried,
                      function_ref<void(Value, Accumulators &)> body);

  Emitter &b;
  Evaluator &evaluator;
  Point registers;
  int64_t lanes, available;
  SmallVector<Fragment> fragments;
  /// If set, a zero from which all rows count K, so that the evaluator gives
  /// them the same weights.
  Value sharedStart;
};

} // namespace mlir::qgemm::tile::generic

#endif // QGEMM_LIB_BACKEND_GENERIC_TRANSFORMS_REGISTERTILE_H
