// BufferizableOpInterface. Our ops have no form on buffers, so any that is left
// when a host bufferizes becomes linalg ops, as in qgemm-decompose.

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "Decompose.h"
#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "qgemm/Dialect/QGemm/Transforms/Transforms.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace mlir::qgemm;
using decomposition::emitDecomposed;

namespace {
struct MatmulModel
    : DstBufferizableOpInterfaceExternalModel<MatmulModel, MatmulOp> {
  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &,
                          BufferizationState &) const {
    Value sum = emitDecomposed(rewriter, op);
    rewriter.replaceOpWithNewOp<MaterializeInDestinationOp>(
        op, sum, cast<MatmulOp>(op).getDest());
    return success();
  }
};

/// For an op that only reads its operands.
template <typename Model, typename Op>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility)
struct ReaderModel : BufferizableOpInterface::ExternalModel<Model, Op> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return true;
  }
  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }
};

template <typename Op>
struct FreshModel : ReaderModel<FreshModel<Op>, Op> {
  bool bufferizesToAllocation(Operation *, Value) const { return true; }

  AliasingValueList getAliasingValues(Operation *, OpOperand &,
                                      const AnalysisState &) const {
    return {};
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &,
                          BufferizationState &) const {
    Value result = emitDecomposed(rewriter, op);
    // Dequantizing what is plain computes nothing, but the result is writable.
    if (llvm::is_contained(op->getOperands(), result))
      result = AllocTensorOp::create(rewriter, op->getLoc(),
                                     cast<RankedTensorType>(result.getType()),
                                     ValueRange(), result);
    rewriter.replaceOp(op, result);
    return success();
  }
};

struct FusedModel
    : BufferizableOpInterface::ExternalModel<FusedModel, FusedOp> {
  AliasingOpOperandList getAliasingOpOperands(Operation *op, Value result,
                                              const AnalysisState &) const {
    Operation *yield = cast<FusedOp>(op).getBody()->getTerminator();
    return {{&yield->getOpOperand(cast<OpResult>(result).getResultNumber()),
             BufferRelation::Equivalent}};
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &,
                          BufferizationState &) const {
    expandRegion(rewriter, op);
    return success();
  }
};

struct YieldModel : ReaderModel<YieldModel, YieldOp> {
  AliasingValueList getAliasingValues(Operation *op, OpOperand &operand,
                                      const AnalysisState &) const {
    if (!isa<FusedOp>(op->getParentOp()))
      return {};
    return {{op->getParentOp()->getResult(operand.getOperandNumber()),
             BufferRelation::Equivalent}};
  }

  bool mustBufferizeInPlace(Operation *, OpOperand &,
                            const AnalysisState &) const {
    return true;
  }

  LogicalResult bufferize(Operation *, RewriterBase &,
                          const BufferizationOptions &,
                          BufferizationState &) const {
    return success();
  }
};
} // namespace

template <typename... Ops>
static void attachFresh(MLIRContext &context) {
  (Ops::template attachInterface<FreshModel<Ops>>(context), ...);
}

void qgemm::registerBufferizationModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, QGemmDialect *) {
    context->loadDialect<linalg::LinalgDialect>();
    MatmulOp::attachInterface<MatmulModel>(*context);
    FusedOp::attachInterface<FusedModel>(*context);
    YieldOp::attachInterface<YieldModel>(*context);
    attachFresh<DequantizeOp, FindScaleOp, GatherOp, GatherSumOp, HadamardOp,
                PackOp, QuantizeOp, TopKOp, UnpackOp>(*context);
  });
}
