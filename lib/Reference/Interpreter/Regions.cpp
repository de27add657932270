#include "Regions.h"

#include "Messages.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Support/Limits.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

int64_t reference::countRows(GroupedOp op, const Shapes &shapes) {
  return shapes.matrices.at(op.getInputs().front())[*op.getInputAxis(0)];
}

llvm::Expected<SmallVector<Point>>
reference::readGroups(GroupedOp op, const Matrix &bounds, int64_t rows) {
  SmallVector<Point> groups;
  int64_t first = 0;
  for (int64_t group : llvm::seq(bounds.getColumns())) {
    auto end = static_cast<int32_t>(bounds.getCode(0, group));
    if (end < first || end > rows)
      return fail("entry {0} of {1} is {2}, but must be from {3} to {4} (G5)",
                  group, describe(op.getBounds()), end, first, rows);
    groups.push_back({first, end});
    first = op.getMasked() ? 0 : end;
  }
  return groups;
}

/// The slice of `whole` for a group whose rows are `span`.
static Cut cutGroup(Value whole, std::optional<unsigned> axis,
                    const Shapes &shapes, int64_t group, Point span) {
  Cut cut{whole, shapes.matrices.at(whole), getRank(whole) == 3 ? group : 0};
  if (!axis && getRank(whole) < 3) {
    axis = toMatrixAxis(0, getRank(whole));
    span = {group, group + 1};
  }
  if (axis) {
    cut.first[*axis] = span.front();
    cut.shape[*axis] = span.back() - span.front();
  }
  return cut;
}

static llvm::Error checkSize(Value whole, unsigned axis, int64_t found,
                             int64_t wanted, StringRef reason) {
  if (ShapedType::isDynamic(found) || found == wanted)
    return llvm::Error::success();
  return fail("the {0} of {1} is {2}, but must be {3}, {4}",
              describeSize(whole, axis), describe(whole), found, wanted,
              reason);
}

/// The results' sizes are those that one group of all the rows would give.
static llvm::Error inferGroups(GroupedOp op, Shapes &shapes) {
  int64_t count = shapes.matrices.at(op.getBounds())[kColumn];
  int64_t rows = countRows(op, shapes);
  if (count < 1 || count > kMaxGroups)
    return fail("the length of {0} is {1}, but must be from 1 to {2} (G1)",
                describe(op.getBounds()), count, kMaxGroups);
  if (op.getMasked() && count * rows > kMaxSize)
    return fail("the groups have room for {0} rows, but must have at most 2^30 "
                "(G2)",
                count * rows);
  auto check = [&](Value whole, std::optional<unsigned> axis) -> llvm::Error {
    Extents found = shapes.getExtents(whole);
    unsigned first = toMatrixAxis(0, getRank(whole));
    if (!axis || op.getMasked())
      if (llvm::Error error = checkSize(whole, first, found[first], count,
                                        "for one entry per group (G1)"))
        return error;
    return axis ? checkSize(whole, *axis, found[*axis], rows,
                            "like that of the first operand (G2)")
                : llvm::Error::success();
  };

  SmallVector<Point> slices;
  for (auto [i, input] : llvm::enumerate(op.getInputs())) {
    if (llvm::Error error = check(input, op.getInputAxis(i)))
      return error;
    slices.push_back(
        cutGroup(input, op.getInputAxis(i), shapes, 0, {0, rows}).shape);
  }
  if (llvm::Error error = inferBlock(*op.getBody(), slices, shapes))
    return error;
  for (auto [i, slice] : llvm::enumerate(getReturned(*op.getBody()))) {
    Value result = op.getResult(i);
    if (llvm::Error error = shapes.define(result, shapes.matrices.at(slice),
                                          op.getMasked() ? count : 1))
      return error;
    if (llvm::Error error = check(result, op.getResultAxis(i)))
      return error;
  }
  return llvm::Error::success();
}

llvm::Error reference::inferRegion(Operation *op, Shapes &shapes) {
  if (auto grouped = dyn_cast<GroupedOp>(op))
    return inferGroups(grouped, shapes);
  auto batch = cast<BatchOp>(op);
  for (unsigned problem : llvm::seq(batch.getNumProblems())) {
    auto sizes = llvm::map_to_vector(batch.getInputsOf(problem), [&](Value v) {
      return shapes.matrices.at(v);
    });
    if (llvm::Error error = inferBlock(*batch.getBody(), sizes, shapes))
      return fail("in problem {0}, {1}", problem, toString(std::move(error)));
    for (auto [result, yielded] : llvm::zip_equal(
             batch.getResultsOf(problem), getReturned(*batch.getBody())))
      if (llvm::Error error =
              shapes.define(result, shapes.matrices.at(yielded)))
        return error;
  }
  return llvm::Error::success();
}

static SmallVector<Turn, 0> listProblems(BatchOp op, const Shapes &shapes) {
  auto takeWhole = [&](Value v) { return Cut{v, shapes.matrices.at(v)}; };
  SmallVector<Turn, 0> turns;
  for (unsigned problem : llvm::seq(op.getNumProblems()))
    turns.push_back(
        {llvm::map_to_vector<2>(op.getInputsOf(problem), takeWhole),
         llvm::map_to_vector<2>(op.getResultsOf(problem), takeWhole)});
  return turns;
}

llvm::Expected<SmallVector<Turn, 0>>
reference::startTurns(Operation *op, Evaluator &evaluator) {
  const Shapes &shapes = evaluator.getShapes();
  auto grouped = dyn_cast<GroupedOp>(op);
  for (Value result : op->getResults()) {
    llvm::Expected<Matrix> whole =
        Matrix::allocate(getElement(result), shapes.matrices.at(result),
                         shapes.getExtents(result)[kLayer]);
    if (!whole)
      return fail("{0}: {1}", describe(op), toString(whole.takeError()));
    // Rows that are left keep what the caller's memory holds.
    if (const Matrix *memory = evaluator.findResult(result);
        memory && grouped && grouped.getLeaveRest())
      whole->copyFrom(*memory);
    evaluator.set(result, *whole);
  }
  if (!grouped)
    return listProblems(cast<BatchOp>(op), shapes);

  llvm::Expected<SmallVector<Point>> groups = readGroups(
      grouped, evaluator.get(grouped.getBounds()), countRows(grouped, shapes));
  if (!groups)
    return groups.takeError();
  SmallVector<Turn, 0> turns(groups->size());
  for (auto [number, turn, span] : llvm::enumerate(turns, *groups)) {
    auto group = static_cast<int64_t>(number);
    for (auto [i, input] : llvm::enumerate(grouped.getInputs()))
      turn.inputs.push_back(
          cutGroup(input, grouped.getInputAxis(i), shapes, group, span));
    for (auto [i, result] : llvm::enumerate(grouped.getResults()))
      turn.results.push_back(
          cutGroup(result, grouped.getResultAxis(i), shapes, group, span));
  }
  return turns;
}

llvm::Expected<Evaluator> Evaluator::enter(Block &region,
                                           const Turn &turn) const {
  Evaluator inner(region, shapes, *hopperSums);
  auto sizes = llvm::map_to_vector(turn.inputs, std::mem_fn(&Cut::shape));
  if (llvm::Error error = inferBlock(region, sizes, inner.shapes))
    return error;
  for (auto [cut, yielded] : llvm::zip_equal(turn.results, getReturned(region)))
    for (unsigned axis : {kRow, kColumn})
      if (llvm::Error error =
              checkSize(yielded, axis, inner.getShape(yielded)[axis],
                        cut.shape[axis], "to be a slice of its result (G4)"))
        return error;
  inner.matrices = matrices;
  for (auto [cut, argument] :
       llvm::zip_equal(turn.inputs, region.getArguments()))
    inner.set(argument, cut.of(get(cut.whole)));
  inner.findLastReaders();
  return inner;
}

void reference::finishTurn(const Turn &turn, const Evaluator &inner,
                           const Evaluator &outer) {
  for (auto [cut, yielded] :
       llvm::zip_equal(turn.results, getReturned(inner.getBlock())))
    cut.of(outer.get(cut.whole)).copyFrom(inner.get(yielded));
}

llvm::Error Evaluator::evaluateRegion(Operation *op) {
  llvm::Expected<SmallVector<Turn, 0>> turns = startTurns(op, *this);
  if (!turns)
    return turns.takeError();
  for (const Turn &turn : *turns) {
    llvm::Expected<Evaluator> inner = enter(op->getRegion(0).front(), turn);
    if (llvm::Error error = inner ? inner->evaluateAll() : inner.takeError())
      return error;
    finishTurn(turn, *inner, *this);
  }
  return llvm::Error::success();
}
