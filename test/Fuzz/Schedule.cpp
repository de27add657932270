// Schedules, and the rules that judge them on every target. What a target
// accepts prints as text that it accepts too.

#include "Fuzz.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Target/Target.h"

using namespace mlir;
using namespace mlir::qgemm;

static constexpr StringLiteral kProducts = R"(
!f8 = tensor<512x512xf8E4M3FN>
!f4 = tensor<512x512xf4E2M1FN>
!rows = tensor<512x4xf32>
!mx = tensor<512x16xf8E8M0FNU>
!d = tensor<512x512xf32>
func.func @products(%f8: !f8, %f4: !f4, %i8: tensor<512x512xi8>, %i2: tensor<512x512xi2>,
                    %x: tensor<512x512xbf16>, %rows: !rows, %mx: !mx, %d: !d) {
  %0 = qgemm.matmul lhs(%f8 : !f8 scale %rows : !rows per 1x128)
                    rhs(%f8 : !f8 scale %rows : !rows per 1x128) into %d : !d
  %1 = qgemm.matmul lhs(%f4 : !f4 scale %mx : !mx per 1x32)
                    rhs(%f4 : !f4 scale %mx : !mx per 1x32) into %d : !d
  %2 = qgemm.matmul lhs(%x : tensor<512x512xbf16>)
                    rhs(%f4 : !f4 scale %mx : !mx per 1x32) into %d : !d
  %3 = qgemm.matmul lhs(%i8 : tensor<512x512xi8>)
                    rhs(%i2 : tensor<512x512xi2> as ternary) into %d : !d
  return
})";

static std::vector<Workload> listWorks() {
  static MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<QGemmDialect, func::FuncDialect>();
  for (const tile::Backend *backend : getBackends())
    backend->loadDialects(&context);
  static auto module = parseSourceString<ModuleOp>(kProducts, &context);
  std::vector<Workload> works;
  module->walk([&](MatmulOp op) {
    Product product{op.getLhsOperand(), op.getRhsOperand()};
    works.push_back({.product = product,
                     .columns = 512,
                     .resultBits = {16},
                     .hasAlignedResults = true});
    works.push_back({.product = product,
                     .columns = 256,
                     .isGated = true,
                     .block = 128,
                     .isGrouped = true});
  });
  return works;
}

/// The first two bytes choose the work and the target.
static void fuzz(StringRef input) {
  static const std::vector<Workload> works = listWorks();
  if (input.size() < 3)
    return;
  const Workload &work = works[input.bytes_begin()[0] % works.size()];
  const Target &target =
      getTargets()[input.bytes_begin()[1] % getTargets().size()];
  StringRef text = input.drop_front(2);
  if (Schedule::isStale(text) || errorToBool(Schedule().update(text)))
    return;
  auto select = [&](StringRef hint) {
    return target.backend->scheduleMatmul(work, target, hint);
  };
  for (const Variant &variant :
       expectedToOptional(select(text)).value_or(Variants()))
    llvm::cantFail(select(variant.schedule.str()));
}
