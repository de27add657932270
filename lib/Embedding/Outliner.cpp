#include "Outliner.h"

#include "Claims.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qgemm/Dialect/QGemm/Transforms/Transforms.h"
#include "qgemm/Embedding/Passes.h"
#include "qgemm/Support/Emitter.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::host;

// Only tensors of whole bytes cross a call. A size goes as the row count of an
// empty tensor, and narrower data is packed.

static bool needsPacking(Type type) {
  return isa<TensorType>(type) && getElementBits(type) < 8;
}

static Value wrap(Emitter &b, Value value) {
  if (value.getType().isIndex())
    return b.make<tensor::EmptyOp>(ArrayRef<int64_t>{ShapedType::kDynamic, 0},
                                   b.getI8Type(), value);
  if (!needsPacking(value.getType()))
    return value;
  auto type = cast<RankedTensorType>(value.getType());
  int64_t bytes = type.getDimSize(kColumn);
  if (ShapedType::isStatic(bytes))
    bytes = Packing().countBytes(bytes, getElementBits(type));
  return b.make<PackOp>(
      type.clone({type.getDimSize(kRow), bytes}, b.getI8Type()), value,
      LayoutAttr());
}

/// `columns` is set if `type` leaves that count dynamic.
static Value unwrap(Emitter &b, Value wrapped, Type type,
                    Value columns = nullptr) {
  if (type.isIndex())
    return b.make<tensor::DimOp>(wrapped, kRow);
  if (!needsPacking(type))
    return wrapped;
  SmallVector<Value> sizes;
  if (cast<ShapedType>(type).isDynamicDim(kRow))
    sizes.push_back(b.make<tensor::DimOp>(wrapped, kRow));
  if (columns)
    sizes.push_back(columns);
  return b.make<UnpackOp>(type, wrapped, sizes, LayoutAttr());
}

/// Constant scales and storage are passed, so that products which differ only
/// in those share a kernel.
static bool isPassedConstant(Value value) {
  return value.getDefiningOp<arith::ConstantOp>() &&
         isa<TensorType>(value.getType()) &&
         llvm::any_of(value.getUses(), [](OpOperand &use) {
           auto product = dyn_cast<MatmulOp>(use.getOwner());
           return product ? &use != &product.getDestMutable()
                          : isa<UnpackOp>(use.getOwner());
         });
}

namespace {
class Outliner {
public:
  Outliner(const Ops &run, Operation *last)
      : run(run), last(last), host(last), inside(last->getLoc(), last) {
    host.setInsertionPointAfter(last);
  }

  void outline(function_ref<func::FuncOp(func::FuncOp)> declare) {
    SmallVector<Value> results = findResults();
    if (results.empty())
      return;
    auto function = func::FuncOp::create(last->getLoc(), "region",
                                         host.getFunctionType({}, {}));
    inside.setInsertionPointToStart(function.addEntryBlock());
    for (Operation *op : run)
      if (!isFree(op))
        copy(op);
    auto returned = llvm::map_to_vector(results, [&](Value result) {
      return wrap(inside, copies.lookup(result));
    });
    inside.make<func::ReturnOp>(returned);
    function.setType(
        host.getFunctionType(ValueRange(arguments), ValueRange(returned)));

    auto call = host.make<func::CallOp>(declare(function), arguments);
    for (auto [old, wrapped] : llvm::zip(results, call.getResults()))
      old.replaceUsesWithIf(unwrap(host, wrapped, old.getType()),
                            [&](OpOperand &use) { return staysInHost(use); });
    for (Operation *op : llvm::reverse(kept))
      if (op->isBeforeInBlock(call))
        op->moveBefore(host.getBlock(), host.getInsertionPoint());
    IRRewriter rewriter(last->getContext());
    eraseIfUnused(rewriter, run.getArrayRef());
  }

private:
  bool staysInHost(OpOperand &use) const {
    Operation *user = last->getBlock()->findAncestorOpInBlock(*use.getOwner());
    return !run.contains(user) || kept.contains(user);
  }

  SmallVector<Value> findResults() {
    SmallVector<Value> results;
    for (Operation *op : llvm::reverse(run))
      for (Value result : llvm::reverse(op->getResults())) {
        if (llvm::none_of(result.getUses(),
                          [&](OpOperand &use) { return staysInHost(use); }))
          continue;
        if (isFree(op))
          kept.insert(op);
        else
          results.insert(results.begin(), result);
      }
    return results;
  }

  void copy(Operation *op) {
    for (Value input : getInputs(op))
      bringIn(input);
    inside.clone(*op, copies);
  }

  Value bringIn(Value value) {
    if (Value known = copies.lookupOrNull(value))
      return known;
    Operation *op = value.getDefiningOp();
    bool isHostSize =
        value.getType().isIndex() && !isa_and_present<arith::ConstantOp>(op);
    if (op && isFree(op) && !isPassedConstant(value) &&
        (run.contains(op) || !isHostSize)) {
      copy(op);
      return copies.lookup(value);
    }
    Value columns;
    if (needsPacking(value.getType()) &&
        cast<ShapedType>(value.getType()).isDynamicDim(kColumn))
      columns = bringIn(host.make<tensor::DimOp>(value, kColumn));
    Value wrapped = arguments.emplace_back(wrap(host, value));
    Value argument =
        inside.getBlock()->addArgument(wrapped.getType(), value.getLoc());
    copies.map(value, unwrap(inside, argument, value.getType(), columns));
    return copies.lookup(value);
  }

  const Ops &run;
  Operation *last;
  Emitter host, inside;
  /// The run's free ops that the host needs too, from last to first.
  Ops kept;
  IRMapping copies;
  SmallVector<Value> arguments;
};
} // namespace

void host::outline(const Ops &run, Operation *last,
                   function_ref<func::FuncOp(func::FuncOp)> declare) {
  Outliner(run, last).outline(declare);
}

std::string host::getCodeKey(Operation *function) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  function->print(stream,
                  OpPrintingFlags().assumeVerified().printGenericOpForm());
  return text;
}
