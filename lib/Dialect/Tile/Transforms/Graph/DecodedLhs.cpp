#include "DecodedLhs.h"

#include "qgemm/Dialect/Tile/Transforms/Utils.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

/// As far as that is known before there are kernels.
static Workload describeProducts(ArrayRef<MatmulOp> products) {
  MatmulOp op = products.front();
  Workload work{{op.getLhsOperand(), op.getRhsOperand()},
                getShape(op.getRhs())[kRow],
                products.size() > 1};
  if (auto unpack = op.getRhs().getDefiningOp<UnpackOp>())
    work.rhsLayout = unpack.getStorageLayout();
  work.mayRoundDecoding = op->hasAttr(QGemmDialect::kInexactDecodeAttr);
  work.product.rhs.hasBoundedScales = llvm::all_of(products, [](MatmulOp each) {
    return each.getRhsOperand().hasBoundedScales;
  });
  work.mayAccumulateInF16 = op->hasAttr(QGemmDialect::kF16SumsAttr);
  return work;
}

std::optional<DecodedLhs> DecodedLhs::of(ArrayRef<MatmulOp> products,
                                         const Target &target) {
  Workload work = describeProducts(products);
  std::optional<DecodedForm> form =
      target.backend->chooseDecodedForm(work, target);
  if (!form)
    return std::nullopt;
  return DecodedLhs{{work.product.lhs, *form}, products.front(), work};
}

bool DecodedLhs::isWorse(const Operand &lhs, const Target &target) const {
  Workload after = work;
  after.product.lhs = lhs;
  bool wasInteger = work.product.isInteger(),
       isInteger = after.product.isInteger();
  if (ShapedType::isDynamic(getShape(lhs.data)[kColumn])
          ? wasInteger || isInteger
          : wasInteger && !isInteger)
    return true;
  auto hint = first->getAttrOfType<StringAttr>(QGemmDialect::kScheduleAttr);
  auto fits = [&](const Workload &each) {
    return expectedToOptional(
               target.backend->scheduleMatmul(each, target, hint.getValue()))
        .has_value();
  };
  return hint && !hint.empty() && !fits(after) && fits(work);
}

MatmulOp tile::multiplyLike(Emitter &b, MatmulOp op, const Operand &lhs,
                            Value dest) {
  auto product = b.make<MatmulOp>(lhs, op.getRhsOperand(), dest);
  product->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  return product;
}
