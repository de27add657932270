// Gives weights that are the same in every call the form that `qg.prepack`
// gives them. Later passes run the `pack` once, and the `unpack` is free.
//
//   rhs(%w)  ->  rhs(unpack(pack(%w) as #panels) as #panels)

#include "Generic.h"
#include "Invariants.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "qgemm/Dialect/QGemm/Transforms/Transforms.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Embedding/Passes.h"
#include "qgemm/Numerics/Numerics.h"

namespace mlir::qgemm::host {
#define GEN_PASS_DEF_PACKWEIGHTS
#include "qgemm/Embedding/Passes.h.inc"

namespace {

Point getShape(Value matrix) {
  ArrayRef<int64_t> shape = cast<ShapedType>(matrix.getType()).getShape();
  return {shape[kRow], shape[kColumn]};
}

Value repack(Emitter &b, Value matrix, const Layout &layout) {
  if (auto view = matrix.getDefiningOp<UnpackOp>();
      view && view.getStorageLayout() == layout)
    return matrix;
  auto type = cast<RankedTensorType>(matrix.getType());
  Point stored = layout.getStorageShape(getShape(matrix));
  Type element = type.getElementType();
  if (unsigned bits = getElementBits(type); bits < 8) {
    stored[kColumn] = layout.packing.countBytes(stored[kColumn], bits);
    element = b.getI8Type();
  }
  auto attribute = b.getAttr<LayoutAttr>(layout);
  Value storage =
      b.make<PackOp>(type.clone(stored, element), matrix, attribute);
  return b.make<UnpackOp>(type, storage, ValueRange(), attribute);
}

class Packer {
public:
  Packer(MatmulOp product, const Invariants &invariants, const Target &target)
      : product(product), b(product), invariants(invariants), target(target) {}

  void run() {
    Operand rhs = product.getRhsOperand();
    if (invariants.canKeep(rhs.data) &&
        (!rhs.highBits || invariants.canKeep(rhs.highBits->values))) {
      packData(rhs);
      if (rhs.highBits)
        packHighBits(rhs.highBits->values);
      if (rhs.zeros)
        packGrid(*rhs.zeros, rhs.encoding);
      for (Grid &level : llvm::concat<Grid>(rhs.scales, rhs.minimums))
        packGrid(level, level.encoding);
    }
    product.getRhsMutable().assign(rhs.data);
    product.getRhsGridsMutable().assign(rhs.getGrids());
    product.setRhsClauseAttr(rhs.getClause());
    // What is narrower than a byte would be packed for each call.
    for (OpOperand &operand : product->getOpOperands())
      if (Value matrix = operand.get(); getElementBits(matrix.getType()) < 8 &&
                                        invariants.canKeep(matrix) &&
                                        !matrix.getDefiningOp<UnpackOp>())
        operand.set(repack(b, matrix, Layout::rowMajor()));
  }

private:
  std::optional<tile::PackedForm> findForm(Value matrix, Type element,
                                           Encoding encoding) const {
    std::optional<tile::PackedForm> form =
        target.backend->getPackedForm(target, element, encoding);
    if (!form || !target.isGpu())
      return form;
    // A GPU's memory is scarce, so padding may add at most 2%.
    Point shape = getShape(matrix),
          stored = form->layout.getStorageShape(shape);
    return stored[kRow] * stored[kColumn] * 50 >
                   shape[kRow] * shape[kColumn] * 51
               ? std::nullopt
               : form;
  }

  void packData(Operand &rhs) {
    Type element = rhs.getElementType();
    std::optional<tile::PackedForm> form =
        findForm(rhs.data, element, rhs.encoding);
    if (!form)
      return;
    // New codes would change what zero points, high bits or a table mean.
    int64_t zero = rhs.constantZero + form->constantZero;
    if (form->encoding != rhs.encoding && !rhs.zeros && !rhs.highBits &&
        !rhs.table && zero <= 255) {
      rhs.data = mapMatrix(b, rhs.data, element, [&](Value code) {
        if (rhs.encoding == Encoding::Signed)
          return b.bitXor(code, -form->constantZero);
        return b.sub(b.make<arith::MaxUIOp>(code, b.constant(element, 1)), 1);
      });
      rhs.encoding = form->encoding;
      rhs.constantZero = zero;
    }
    rhs.data = repack(b, rhs.data, form->layout);
  }

  /// They are packed as data is.
  void packHighBits(Value &bits) {
    if (std::optional<tile::PackedForm> form =
            findForm(bits, getElementTypeOrSelf(bits), Encoding::Signed))
      bits = repack(b, bits, form->layout);
  }

  /// It is packed as a matrix of f32 weights would be, with neighbouring rows
  /// together.
  void packGrid(Grid &grid, Encoding encoding) {
    if (grid.block.getRows() != 1 || grid.block.isWhole(kColumn) ||
        !invariants.canKeep(grid.values))
      return;
    std::optional<tile::PackedForm> form =
        findForm(grid.values, b.getF32Type(), Encoding::Signed);
    if (!form)
      return;
    if (getElementBits(grid.values.getType()) < 8)
      grid.values = mapMatrix(b, grid.values, b.getI8Type(), [&](Value code) {
        return encoding == Encoding::Signed ? b.sext(code, b.getI8Type())
                                            : b.zext(code, b.getI8Type());
      });
    grid.values = repack(b, grid.values, form->layout);
  }

  MatmulOp product;
  Emitter b;
  const Invariants &invariants;
  const Target &target;
};

struct PackWeights : impl::PackWeightsBase<PackWeights> {
  void runOnOperation() override {
    const Target *target = tile::findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    for (FunctionOpInterface function : findHostFunctions(getOperation())) {
      tile::absorbDequantizes(function);
      Invariants invariants(function);
      for (MatmulOp product : findProducts(function))
        Packer(product, invariants, *target).run();
      // Products that share their weights then share the packed ones.
      IRRewriter rewriter(&getContext());
      DominanceInfo dominance;
      eliminateCommonSubExpressions(rewriter, dominance, function);
    }
  }
};

} // namespace
} // namespace mlir::qgemm::host
