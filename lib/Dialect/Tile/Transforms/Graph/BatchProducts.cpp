// Products of one lhs, such as q, k and v, would each be a launch that fills
// only part of a GPU. Where they differ in nothing but their N and their own
// operands, they become the problems of a batch, which is one launch.
//
//   %q = matmul %a, %wq               %w = qtile.batch_select %wq, %wk
//   %k = matmul %a, %wk       =>      %y = matmul %a, %w
//                                     %q = qtile.batch_extract %y[0]
//                                     %k = qtile.batch_extract %y[1]

#include "../Placement/Alternatives.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/IRMapping.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Dialect/Tile/Transforms/Batches.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Sizes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Limits.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_BATCHPRODUCTS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// A product, or a fused region of one product and elementwise ops.
struct Kernel {
  static std::optional<Kernel> of(Operation *op) {
    Kernel kernel{op, {op}};
    if (auto fused = dyn_cast<FusedOp>(op))
      kernel.ops = llvm::to_vector(llvm::make_pointer_range(*fused.getBody()));
    auto product = dyn_cast<MatmulOp>(kernel.ops.front());
    bool fits = product && product.getRhs().getType().hasStaticShape() &&
                !hasOwnSchedule(product, product.getRhs()) &&
                llvm::all_of(llvm::drop_begin(kernel.ops),
                             [](Operation *each) {
                               return isArithmetic(each) ||
                                      isa<linalg::LinalgOp, YieldOp>(each);
                             }) &&
                llvm::none_of(op->getResults(), [](Value result) {
                  return findGroups(result) || countProblems(result);
                });
    return fits ? std::optional(kernel) : std::nullopt;
  }

  /// The number of the op that defines `value`, if that is one of these.
  std::optional<size_t> find(Value value) const {
    const auto *found = llvm::find(ops, value.getDefiningOp());
    return found == ops.end() ? std::nullopt
                              : std::optional<size_t>(found - ops.begin());
  }

  Operation *root;
  SmallVector<Operation *> ops;
};

bool haveSameElements(Type first, Type second) {
  auto one = dyn_cast<RankedTensorType>(first),
       other = dyn_cast<RankedTensorType>(second);
  return one && other && one.getRank() == other.getRank() &&
         one.getElementType() == other.getElementType();
}

/// Whether a problem can take either without a kernel to prepare it.
bool mayTakeTurns(Value first, Value second) {
  if (!haveSameElements(first.getType(), second.getType()) ||
      getUniformValue(first) != getUniformValue(second))
    return false;
  auto getStorage = [](Value tensor) -> std::pair<Value, Layout> {
    if (auto unpack = tensor.getDefiningOp<UnpackOp>())
      return {unpack.getStorage(), unpack.getStorageLayout()};
    return {tensor, Layout::rowMajor()};
  };
  auto isStored = [&](Value tensor) {
    Operation *op = getStorage(tensor).first.getDefiningOp();
    return !op || isa<FusedOp, MatmulOp>(op);
  };
  return getUniformValue(first) ||
         (isStored(first) && isStored(second) &&
          getStorage(first).second == getStorage(second).second);
}

bool areAlike(const Kernel &first, const Kernel &second) {
  if (first.ops.size() != second.ops.size())
    return false;
  for (auto [one, other] : llvm::zip(first.ops, second.ops)) {
    if (one->getName() != other->getName() ||
        one->getAttrDictionary() != other->getAttrDictionary() ||
        one->getNumOperands() != other->getNumOperands() ||
        !llvm::equal(one->getResultTypes(), other->getResultTypes(),
                     haveSameElements) ||
        (one->getNumRegions() != 0 &&
         !OperationEquivalence::isRegionEquivalentTo(
             &one->getRegion(0), &other->getRegion(0),
             OperationEquivalence::IgnoreLocations)))
      return false;
    for (auto [own, theirs] :
         llvm::zip(one->getOperands(), other->getOperands()))
      if (first.find(own) != second.find(theirs) ||
          !(first.find(own) || own == theirs || mayTakeTurns(own, theirs)))
        return false;
  }
  Operand lhs = cast<MatmulOp>(first.ops.front()).getLhsOperand(),
          other = cast<MatmulOp>(second.ops.front()).getLhsOperand();
  return lhs.data == other.data && lhs.getGrids() == other.getGrids();
}

bool dependsOn(Operation *later, Operation *earlier) {
  llvm::SetVector<Operation *> users;
  users.insert(earlier);
  for (size_t i = 0; i < users.size(); ++i)
    for (Operation *user : users[i]->getUsers())
      users.insert(earlier->getBlock()->findAncestorOpInBlock(*user));
  return users.contains(later);
}

/// With a dynamic size wherever they differ.
RankedTensorType joinTypes(ValueRange tensors) {
  auto type = cast<RankedTensorType>(tensors.front().getType());
  SmallVector<int64_t> shape(type.getShape());
  for (Type other : tensors.getTypes())
    for (auto [size, own] :
         llvm::zip(shape, cast<ShapedType>(other).getShape()))
      size = size == own ? size : ShapedType::kDynamic;
  return type.clone(shape);
}

/// The current problem's tensor.
Value select(Emitter &b, ValueRange tensors) {
  if (llvm::all_equal(tensors))
    return tensors.front();
  Value choice = b.make<BatchSelectOp>(joinTypes(tensors), tensors);
  TypedAttr uniform = getUniformValue(tensors.front());
  if (!uniform)
    return choice;
  return b.make<tensor::SplatOp>(b.make<arith::ConstantOp>(uniform),
                                 choice.getType(), getDynamicSizes(b, choice));
}

void makeBatch(ArrayRef<Kernel> kernels) {
  Emitter b(kernels.back().root);
  const Kernel &first = kernels.front();
  IRMapping copies;
  Operation *shared = b.clone(*first.root, copies);
  b.setInsertionPoint(shared);
  auto forEach = [&](function_ref<Value(const Kernel &)> get) {
    return llvm::map_to_vector(kernels, get);
  };
  for (size_t i : llvm::seq(first.ops.size())) {
    Operation *copy = copies.lookup(first.ops[i]);
    for (OpOperand &use : copy->getOpOperands()) {
      auto each = forEach([&](const Kernel &kernel) {
        return kernel.ops[i]->getOperand(use.getOperandNumber());
      });
      if (!first.find(each.front()))
        use.set(select(b, each));
    }
    for (OpResult result : copy->getResults())
      result.setType(joinTypes(forEach(
          [&](const Kernel &each) { return each.ops[i]->getResult(0); })));
  }
  b.setInsertionPointAfter(shared);
  for (OpResult result : shared->getResults()) {
    auto each = forEach([&](const Kernel &kernel) {
      return kernel.root->getResult(result.getResultNumber());
    });
    result.setType(joinTypes(each));
    for (auto [problem, own] : llvm::enumerate(each))
      own.replaceAllUsesWith(
          b.make<BatchExtractOp>(own.getType(), result, problem));
  }
  for (const Kernel &kernel : kernels)
    kernel.root->erase();
  sortTopologically(shared->getBlock());
}

void batchProducts(Block &block) {
  SmallVector<Kernel, 0> rest;
  for (Operation &op : block)
    if (std::optional<Kernel> kernel = Kernel::of(&op))
      rest.push_back(*kernel);
  while (!rest.empty()) {
    SmallVector<Kernel, 0> batch;
    llvm::erase_if(rest, [&](const Kernel &kernel) {
      bool joins = std::ssize(batch) < kMaxProblems &&
                   llvm::all_of(
                       batch,
                       [&](const Kernel &member) {
                         return areAlike(member, kernel) &&
                                !dependsOn(kernel.root, member.root) &&
                                !dependsOn(member.root, kernel.root);
                       });
      if (joins)
        batch.push_back(kernel);
      return joins;
    });
    if (batch.size() > 1)
      makeBatch(batch);
  }
}

struct BatchProducts : impl::BatchProductsBase<BatchProducts> {
  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    // A CPU's threads are all busy with one product, which gains from a static
    // N.
    if (!target->isGpu())
      return;
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (Block &block : function.getBody())
        batchProducts(block);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
