// Multiplies by ternary weights without multiplying. Four weights are an index
// into a table of the 81 sums that they can make of four activations, and an
// entry holds that sum for each of 32 rows. So one load and one add do 128
// products, and the tables are built once for hundreds of columns.

#ifndef QGEMM_LIB_BACKEND_GENERIC_TRANSFORMS_TABLEMATMUL_H
#define QGEMM_LIB_BACKEND_GENERIC_TRANSFORMS_TABLEMATMUL_H

#include "KOrder.h"
#include "qgemm/Dialect/Tile/Transforms/Evaluator.h"

namespace mlir::qgemm::tile::generic {

class TableMatmul {
public:
  /// `valid` is how much of the dot's result matters.
  TableMatmul(Emitter &b, Evaluator &evaluator, DotOp dot, Position valid);

  /// Computes the columns of `store`, and writes them.
  void write(StoreOp store);

private:
  void transposeActivations();
  Value findIndices(int64_t layer, function_ref<Value(Value)> getDigits);
  void buildTables(Value k);
  void fill(Value table, ArrayRef<Value> terms, Value sum, int64_t entry);
  void lookUp(Value layer, Value k);
  /// Where the indices and the accumulators of a column are.
  Value locateIndices(Value layer, Value k, Value column);
  Value locateAccumulators(Value layer, Value column);

  Emitter &b;
  Evaluator &evaluator;
  DotOp dot;
  Position valid;
  KOrder steps;
  /// The tile's sizes, and how much of K has tables at one time.
  int64_t columns, longest, pass;
  Value depth;
  VectorType entryType;
  Value activations, tables, indices, accumulators;
};

} // namespace mlir::qgemm::tile::generic

#endif // QGEMM_LIB_BACKEND_GENERIC_TRANSFORMS_TABLEMATMUL_H
