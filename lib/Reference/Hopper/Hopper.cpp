// Reads a product's order of summation from a schedule, or says why the model
// does not cover the product.

#include "qgemm/Reference/Hopper.h"

#include "../Interpreter/Graph.h"
#include "../Interpreter/Messages.h"
#include "Wgmma.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qgemm/Schedule/Product.h"
#include "qgemm/Schedule/Schedule.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

static constexpr int64_t kLongestStep = 128, kLongestStage = 512,
                         kMostParts = 8, kDefaultBand = 16;
/// With shorter blocks of scales, the compiler decodes to bf16 by default.
static constexpr int64_t kShortestDefaultStep = 64;

static std::optional<std::string> whyNotModelled(const Product &product,
                                                 const Schedule &schedule,
                                                 int64_t shortestStep) {
  for (const Operand *side : {&product.lhs, &product.rhs})
    if (!isa<Float8E4M3FNType, Float8E5M2Type>(side->getElementType()))
      return "it multiplies " + product.str() +
             ", but each side must be f8E4M3FN or f8E5M2";
  if (schedule.instruction != "wgmma" || schedule.operands != OperandKind::Fp8)
    return "its schedule does not have instruction=wgmma and operands=fp8";
  if (product.getConstantScaleK(shortestStep) != shortestStep)
    return llvm::formatv("its scales change within {0} of K, so it is "
                         "multiplied in 16 bits",
                         shortestStep);
  return std::nullopt;
}

/// Whether the kernel's tiles may be other than those of the product alone,
/// since it takes slices of it or shares its launch.
static bool mayHaveOtherTiles(MatmulOp op) {
  auto isOtherProduct = [&](Operation *user) {
    return user != op && isa<MatmulOp>(user);
  };
  if (llvm::any_of(op.getLhs().getUsers(), isOtherProduct))
    return true;
  llvm::SetVector<Operation *> users;
  users.insert(op);
  for (size_t i = 0; i < users.size(); ++i)
    for (Operation *user : users[i]->getUsers())
      if (!isa<MatmulOp>(user))
        users.insert(user);
  return llvm::any_of(users, llvm::IsaPred<tensor::ExtractSliceOp>);
}

static llvm::Error checkSummation(const Summation &order,
                                  const Product &product) {
  if (!llvm::isPowerOf2_64(order.stage) || order.stage > kLongestStage ||
      order.stage % order.step != 0)
    return fail("the tile's K must be a power of two up to {0}, and a multiple "
                "of the step",
                kLongestStage);
  if (order.step < Wgmma::kDepth || order.step > kLongestStep ||
      product.getConstantScaleK(order.step) != order.step)
    return fail("the step must be from {0} to {1}, with no change of a scale "
                "within it",
                Wgmma::kDepth, kLongestStep);
  if (order.parts > kMostParts)
    return fail("split must be at most {0}", kMostParts);
  return llvm::Error::success();
}

llvm::Error HopperSums::add(MatmulOp op, StringRef text) {
  auto blame = [&](llvm::Error error) {
    return fail("{0}: the schedule '{1}' is invalid: {2}",
                describe(op.getOperation()), text, toString(std::move(error)));
  };
  Schedule schedule{
      .instruction = "wgmma", .tileK = kLongestStep, .band = kDefaultBand};
  if (Schedule::isStale(text)) {
    addGap(op, "its schedule '" + text + "' is for another version");
    return llvm::Error::success();
  }
  if (!text.empty())
    if (llvm::Error error = schedule.update(text))
      return blame(std::move(error));

  Product product{getMultiplied(op, op.getLhsOperand()),
                  getMultiplied(op, op.getRhsOperand())};
  // It has the same bits on every target.
  if (product.isInteger())
    return llvm::Error::success();
  if (std::optional<std::string> reason = whyNotModelled(
          product, schedule,
          Schedule::names(text, "operands") ? Wgmma::kDepth
                                            : kShortestDefaultStep)) {
    addGap(op, *reason);
    return llvm::Error::success();
  }

  if (schedule.streamK && mayHaveOtherTiles(op)) {
    addGap(op, "it has stream_k, and is sliced or shares its lhs");
    return llvm::Error::success();
  }

  int64_t longest =
      std::min(schedule.tileK, product.getConstantScaleK(kLongestStep));
  Summation order{schedule.step ? schedule.step : longest, schedule.tileK,
                  schedule.splitK};
  if (llvm::Error error = checkSummation(order, product))
    return blame(std::move(error));
  if (!text.empty() && !Schedule::names(text, "tile") &&
      !Schedule::names(text, "split"))
    return fail("{0}: the schedule '{1}' leaves the order of the sum to depend "
                "on M; name its tile or its split",
                describe(op.getOperation()), text);
  if (schedule.streamK) {
    if (!Schedule::names(text, "tile") || schedule.splitK != 1)
      return blame(fail("stream_k needs a tile, and split=1"));
    order.streamK = {schedule.streamK, schedule.tile, schedule.band,
                     schedule.cluster};
  }
  summations[op] = order;
  return llvm::Error::success();
}

void HopperSums::addGap(MatmulOp op, const Twine &reason) {
  gaps.push_back(describe(op.getOperation()) +
                 " is outside the model of Hopper's rounding: " + reason.str());
}

const Summation *HopperSums::find(Operation *op) const {
  auto found = summations.find(op);
  return found == summations.end() ? nullptr : &found->second;
}

llvm::Expected<HopperSums> HopperSums::plan(Operation *function,
                                            StringRef schedule) {
  SmallVector<MatmulOp> products;
  function->walk([&](MatmulOp op) { products.push_back(op); });
  HopperSums sums;
  for (MatmulOp op : products) {
    auto own = op->getAttrOfType<StringAttr>(QGemmDialect::kScheduleAttr);
    if (llvm::Error error =
            sums.add(op, schedule.empty() && own ? own.getValue() : schedule))
      return error;
  }
  return sums;
}
