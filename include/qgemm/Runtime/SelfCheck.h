// Tries instructions that qgemm's authors have never run on hardware, before
// any result depends on them. The JIT and exported code share this.

#ifndef QGEMM_RUNTIME_SELFCHECK_H
#define QGEMM_RUNTIME_SELFCHECK_H

#include "qgemm/Runtime/Runtime.h"

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

extern "C" {

/// A dense matrix. An argument's elements are `bits`, with random ones under
/// `mask`. Those are so few that every sum is exact, in any order.
struct QGemmCheckTensor {
  uint32_t rows, columns, elementBytes, mask, bits;
};

/// A few small products that use one family of instructions.
struct QGemmSelfCheck {
  /// It needs no workspace, and none of its waits is endless.
  QGemmEntry entry;
  const char *instruction;
  /// The arguments, and then the results, which are f32.
  const QGemmCheckTensor *tensors;
  int32_t arguments, results;
  /// The hash of the reference's results.
  uint64_t expected;
};
}

namespace mlir::qgemm::runtime {

/// A check's tensors, in one block of the host's memory.
class CheckData {
public:
  CheckData(std::span<const QGemmCheckTensor> tensors, size_t arguments);

  std::span<uint8_t> getBytes() { return bytes; }
  /// The tensors of a copy of the block that starts at `base`.
  std::vector<QGemmTensor> describe(void *base) const;
  uint64_t hashResults() const;

private:
  std::span<const QGemmCheckTensor> tensors;
  size_t arguments;
  std::vector<size_t> offsets;
  std::vector<uint8_t> bytes;
};

/// Runs `entry` in place of the check's own, in the current context, and waits
/// for it. Returns what went wrong, if anything. Other streams are left alone,
/// and may be capturing.
std::optional<std::string>
runSelfCheck(const QGemmSelfCheck &check,
             const std::function<int32_t(QGemmCall *)> &entry);

struct Verdict {
  /// A sentence for the user, or null if the instruction is to be trusted.
  const char *failure;
  /// Whether this caller is the first to learn it.
  bool isNew;
};

/// Calls `run` once in this process for the current context's GPU and that
/// instruction, and remembers what it returns. A later call allocates nothing.
Verdict judgeOnce(std::string_view instruction,
                  const std::function<std::optional<std::string>()> &run);

} // namespace mlir::qgemm::runtime

#endif // QGEMM_RUNTIME_SELFCHECK_H
