// A model of a kernel's time. It only has to rank schedules.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_COSTMODEL_H
#define QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_COSTMODEL_H

#include "Heuristics.h"

namespace mlir::qgemm::tile::nvidia {

struct CostConstants {
  static CostConstants get(bool isForDecoding);

#define COST(name, native, decoding) double name;
#include "CostConstants.def"
#undef COST
};

/// Which of the two sets of constants a kernel takes.
bool takesDecodingConstants(const Schedule &s, const Workload &work);

/// What one block does for each `kPromotionInterval` of K.
struct StepCost {
  /// How long it keeps a multiprocessor's units busy.
  double busy;
  /// How long it takes one warpgroup, which cannot overlap all of its own work.
  double latency;
  double lhsBytes, rhsBytes;
  bool decodes;
};

/// It refers to its arguments.
class CostModel {
public:
  CostModel(const Schedule &s, const Workload &work,
            const Architecture &architecture, const CostConstants &c);
  CostModel(const Schedule &s, const Workload &work, const Target &target)
      : CostModel(s, work, getArchitecture(target),
                  CostConstants::get(takesDecodingConstants(s, work))) {}

  /// In microseconds, with the weights in DRAM.
  double estimateTime(int64_t rows) const;

private:
  const Schedule &s;
  const Workload &work;
  const Architecture &architecture;
  CostConstants c;
  StepCost step;
};

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_COSTMODEL_H
