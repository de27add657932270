// Spreads a matrix's blocks over the host's threads, or over a GPU's.

#include "Strip.h"

#include <algorithm>
#include <cmath>
#include <vector>

using namespace mlir::qgemm;
using namespace mlir::qgemm::search;

#pragma clang diagnostic ignored "-Wc23-extensions"
static constexpr char kPtx[] = {
#embed "SearchKernel.ptx"
    , 0};
static constexpr QGemmGpuKernel kKernel = {
    .name = "qgemm_search", .threads = 2 * kWarpSize, .clusterSize = 1};

Levels Levels::of(const float *values, int count) {
  Levels levels = {values[0], values[count - 1], count, true};
  for (int i = 0; i < count; ++i)
    levels.areConsecutive &=
        values[i] == std::floor(values[0]) + static_cast<float>(i);
  for (int i = 1; i <= kMostEntries; ++i)
    levels.table[i - 1] =
        i < count ? Entry{(values[i - 1] + values[i]) / 2, values[i]}
                  : Entry{INFINITY, 0};
  return levels;
}

void search::quantize(const Job &job) {
  constexpr int64_t kNanosecondsEach = 20;
  qgemmRtParallelFor(
      [](void *context, int64_t first, int64_t end) {
        const Job &job = *static_cast<const Job *>(context);
        std::vector<Floats> scratch(Strip::measureScratch(job.format));
        for (int64_t strip = first; strip < end; ++strip)
          for (int64_t at = 0; at < job.columns; at += job.format.block)
            Strip(job, strip * kLanes, scratch.data()).run(at);
      },
      const_cast<Job *>(&job), countBlocks(job.rows, kLanes),
      job.rows * job.columns * kNanosecondsEach);
}

/// Each candidate reads the scratch memory again, so the threads are as many as
/// keep most of that in L2.
static int64_t countThreadBlocks(const Job &job) {
  constexpr int64_t kMostFloats = int64_t{17} << 20;
  int64_t tasks = job.rows * countBlocks(job.columns, job.format.block);
  int64_t rounds =
      countBlocks(tasks * Strip::measureScratch(job.format), kMostFloats);
  return countBlocks(tasks, std::max<int64_t>(rounds, 1) * kKernel.threads);
}

int64_t search::measureWorkspace(const Job &job) {
  return countThreadBlocks(job) * kKernel.threads *
         Strip::measureScratch(job.format);
}

int32_t search::launch(const Job &job, float *workspace, void *stream) {
  static QGemmGpuModule module = {kPtx};
  void *parameters[] = {const_cast<Job *>(&job),
                        static_cast<void *>(&workspace)};
  return qgemmRtLaunch(&module, &kKernel, countThreadBlocks(job), parameters,
                       stream);
}
