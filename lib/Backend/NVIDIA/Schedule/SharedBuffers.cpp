#include "SharedBuffers.h"

#include "Tcgen05.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

using TileLoads = SmallVector<TileLoad, 6>;

/// Appends what the K loop loads of one side.
static void addLoads(TileLoads &loads, const Schedule &s, const Workload &work,
                     const Operand &side, IndexMap rows, bool isWeights) {
  int64_t k = getShape(work.product.lhs.data)[kColumn];
  auto describe = [&](Value tensor, const Layout &otherwise) {
    auto known = work.layouts.find(tensor);
    return TileLoad{
        .source = tensor,
        .element = getElementTypeOrSelf(tensor),
        .layout = known == work.layouts.end() ? otherwise : known->second,
        .height = s.tile[isWeights ? kColumn : kRow],
        .rows = rows,
        .isWeights = isWeights,
        .startsOnTile = isWeights || !work.startsAtAnyRow,
        .columnsInBounds = ShapedType::isDynamic(k) || k % s.tileK == 0};
  };
  if (!isWeights && !work.lhsSources.empty()) {
    for (const Grid &source : work.lhsSources) {
      loads.push_back(describe(source.values, Layout::rowMajor()));
      loads.back().block = source.block;
      if (source.block && source.block.isWhole(kRow))
        loads.back().height = 1;
    }
    return;
  }
  loads.push_back(
      describe(side.data, isWeights ? work.rhsLayout : work.lhsLayout));
  side.forEachGrid([&](StringRef keyword, const Grid &grid) {
    // Such a scale is applied after the loop.
    if (keyword == "scale" && isConstantAlongK(grid) && side.minimums.empty())
      return;
    TileLoad &load =
        loads.emplace_back(describe(grid.values, Layout::rowMajor()));
    // High bits are read as the data is.
    if (keyword == "high")
      return;
    load.block = grid.block;
    load.rows.origin += side.origin[kRow];
    auto [origin, step] = load.rows;
    if (staysInBlock(grid.block, {origin - origin % step, 0}, kRow,
                     load.height * step))
      load.height = 1;
    if (grid.block.isWhole(kRow))
      load.rows = {};
    if (!isConstantAlongK(grid))
      load.columns.origin = side.origin[kColumn];
  });
}

static TileLoads listLhsLoads(const Schedule &s, const Workload &work) {
  TileLoads loads;
  addLoads(loads, s, work, work.product.lhs, {}, false);
  return loads;
}

/// Has `stage` take each product's weights, after `shared`.
static void addWeights(StageBuffers &stage, const TileLoads &shared,
                       const Schedule &s, const Workload &work) {
  TileLoads loads = shared;
  for (int64_t i : llvm::seq(work.isGated ? 2 : 1)) {
    // Without slices, rows that differ keep the two products apart.
    WeightSlice slice = work.slices.empty()
                            ? WeightSlice{work.product.rhs, i * s.tile[kColumn]}
                            : work.slices[i];
    addLoads(loads, s, work, slice.weights, {slice.origin, slice.step}, true);
    if (s.gating != Gating::Together)
      stage.add(std::exchange(loads, shared));
  }
  if (s.gating == Gating::Together)
    stage.add(loads);
}

int64_t nvidia::countStageBytes(const Schedule &s, const Workload &work,
                                bool isRhs) {
  StageBuffers stage(s, getOperandBits(s, work));
  if (isRhs)
    addWeights(stage, {}, s, work);
  else
    stage.add(listLhsLoads(s, work));
  return stage.countBytes() / (isRhs && s.gating == Gating::Together ? 2 : 1);
}

static void planPipelines(SharedMemoryPlan &plan, const Schedule &s,
                          const Workload &work) {
  auto addPipeline = [&](int64_t stages, int64_t stageBytes) {
    plan.add("stages", stages * stageBytes);
    plan.add("barriers", countPipelineBarrierBytes(stages));
  };
  StageBuffers stage(s, getOperandBits(s, work));
  if (s.gating == Gating::Shared) {
    addPipeline(s.getLhsStages(), countStageBytes(s, work, false));
    addWeights(stage, {}, s, work);
  } else {
    addWeights(stage, listLhsLoads(s, work), s, work);
  }
  addPipeline(s.stages, stage.countBytes());
  if (usesTcgen05(s)) {
    plan.add("barriers",
             countPipelineBarrierBytes(planTensorMemory(s, work).stages));
    plan.add("tensor_memory_address", kTensorMemoryAddressBytes);
  }
}

SharedMemoryPlan nvidia::planSharedMemory(const Schedule &s,
                                          const Workload &work) {
  Builder b(work.product.lhs.data.getContext());
  SharedMemoryPlan plan;
  planPipelines(plan, s, work);
  if (s.gating == Gating::TwoPass)
    plan.add("accumulator", countStageBytes(getAccumulatorBuffer(b, s.tile)));

  auto [height, width] = getStrip(s);
  int64_t results = s.tile[kRow] * s.tile[kColumn];
  bool reducesAcrossWarps = work.block > width;
  if (reducesAcrossWarps)
    plan.add("maxima", countStageBytes(getReductionBuffer(b, s)));
  if (s.splitK > 1) {
    SplitKBuffers split(s, reducesAcrossWarps ? 1 : s.splitK,
                        results / (getComputeThreads(s) / kWarpSize) *
                            (work.isGated ? 8 : 4));
    plan.add("partial_tiles", split.partialTileBytes);
    plan.add("barriers", split.barrierBytes);
  }
  if (s.store != CopyMethod::Direct)
    for (int64_t bits : work.resultBits)
      plan.add("results",
               s.countConsumers() * results / (height * width) *
                   countStageBytes(getResultBuffer(b.getIntegerType(bits), s)));
  // Each warp has one, for a residual that it loads into those buffers.
  if (work.readsMatrix && s.store == CopyMethod::Bulk && s.uses<WgmmaAttr>() &&
      s.warpSpecialized && !work.isGrouped)
    plan.add(kResidualBarriers, s.countConsumers() * getComputeThreads(s) /
                                    kWarpSize * kBarrierBytes);
  return plan;
}

int64_t SharedMemoryPlan::countBytes() const {
  int64_t total = 0;
  for (int64_t bytes : llvm::make_second_range(buffers))
    total += bytes;
  return total;
}
