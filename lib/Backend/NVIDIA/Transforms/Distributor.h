// The state of qnvidia-distribute for one role. All tiles of a kernel have one
// distribution, which is that of the MMA's accumulator if there is an MMA.
// Elementwise ops therefore need no exchange between threads.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_DISTRIBUTOR_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_DISTRIBUTOR_H

#include "../Schedule/TmaBoxes.h"
#include "SharedMemory.h"
#include "StagedLoad.h"
#include "Threads.h"
#include "Tma.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Evaluator.h"

namespace mlir::qgemm::tile::nvidia {

/// A warp's buffer for one strip of a row-major matrix.
struct StripBuffer : TileBuffer {
  StripBuffer(ViewOp matrix, const Schedule &schedule);
  Point getBox() const { return {shape[kRow], shape[kColumn] / boxes->count}; }
  /// Gives each box's address in the buffer at `stage`, and its corner in the
  /// matrix.
  void forEachBox(Emitter &b, Value stage, const ViewPosition &strip,
                  function_ref<void(Value, const ViewPosition &)> body) const;

  std::optional<TmaBoxes> boxes;
};

class Distributor : Evaluator {
public:
  /// For the ops of `role`.
  Distributor(Emitter &b, Region &role);
  void run();

  /// Whether a tensor core can read `tile` from its stage as it is.
  static bool isReady(Value tile, const InstructionInfo &info);
  /// Whether a result leaves through shared memory.
  static bool isStaged(StoreOp store);

private:
  // Distribute.cpp: who holds what, and control flow.
  void spreadAsResultOf(const InstructionInfo &instruction);
  void spreadByRuns();
  SmallVector<Fragment, 0> getFragments(Value tile) const;
  SmallVector<Value> getAll(ValueRange tiles);
  void replaceByFragments(ValueRange tiles, ValueRange values);
  void distribute(Block &block);
  void distributeLoop(scf::ForOp loop);
  void distributeSplitK(SplitKReduceOp op);

  // DistributeDot.cpp: products, and reductions across threads.
  Value evaluate(Operation *op, const Fragment &fragment) override;
  Value readTensorMemory(LoadOp load, const Fragment &strip);
  Value multiply(DotOp dot, const Fragment &strip) override;
  Value multiply(DotOp dot, const Fragment &strip, Value initial);
  Value getOperand(Value tile, const OperandLayout &spread, Value row,
                   Point offset);
  Position getOperandCorner(const OperandLayout &spread, Value row);
  Value getInRegisters(Value tile, const OperandLayout &spread, Value row,
                       Point offset);
  Value reduceOperand(ReduceOp op, const Fragment &results);
  SmallVector<Fragment> getRuns(const Fragment &results,
                                int64_t length) override;
  Value combineThreads(Value own, const Fragment &results, int64_t length,
                       function_ref<Value(Value, Value)> combine) override;
  Value combineWarps(Value own, const Fragment &results, int64_t count,
                     function_ref<Value(Value, Value)> combine);

  // DistributeStore.cpp: memory that threads reach from their registers.
  void distributeStore(StoreOp store);
  void copyToStage(StoreOp store);
  bool takesLongRuns(Value tile) const;
  SmallVector<Fragment, 0> getLongRuns(const Fragment &strip);
  bool splitsSectors(StoreOp store) const;
  void writeInSectors(StoreOp store, const Fragment &run, Value values);
  void writeInLongRuns(StoreOp store, const Fragment &strip, Value values);
  void readOperandsEarly(StoreOp store);

  // DistributeStagedStore.cpp: results that leave through shared memory.
  void writeThroughShared(StoreOp store);
  void writeToBuffer(Value values, const ViewPosition &buffer);
  bool
  forEachSquare(const ViewPosition &buffer,
                function_ref<void(const ViewPosition &, const Layout &)> body);
  void copyByLanes(const ViewPosition &source, const ViewPosition &target);
  void waitForTmaStores();

  // DistributeStagedLoad.cpp: an operand that arrives in a result's buffers.
  void loadIntoBuffers(Value warp, ArrayRef<Value> stages);
  Value readFromBuffer();

  Region &role;
  const Schedule &schedule;
  Threads threads;
  /// This thread's first fragment, and the offsets of all of them.
  Fragment first;
  Layout repeats;
  /// The corners of the threads' fragments, and the width that they span.
  Layout lanes;
  int64_t columns = 1;
  /// In a product.
  InstructionInfo info;
  Position warpCorner, laneCorner;
  DenseMap<std::pair<const OperandLayout *, Value>, Position> operandCorners;
  /// Reductions across warps take turns in it.
  Value reductionMemory;
  TensorMaps maps;
  StagedLoad staged;
  /// The strip of it that is about to be overwritten, and its buffer.
  Fragment stagedStrip;
  Value stagedMemory;
  bool hasTmaStores = false;
};

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_DISTRIBUTOR_H
