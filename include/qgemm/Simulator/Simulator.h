// Executes PTX on the CPU, and checks it against the PTX manual's rules for
// memory and synchronization. docs/simulator.md says what it reports.

#ifndef QGEMM_SIMULATOR_SIMULATOR_H
#define QGEMM_SIMULATOR_SIMULATOR_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/Support/Error.h"

#include <array>
#include <memory>
#include <string>
#include <vector>

namespace mlir::qgemm::simulator {

/// A kernel has broken a rule. Any other error is one of input or usage.
class Fault : public llvm::ErrorInfo<Fault, llvm::StringError> {
public:
  explicit Fault(const llvm::Twine &message)
      : ErrorInfo(message, llvm::inconvertibleErrorCode()) {}

  static inline char ID; // NOLINT(readability-identifier-naming): LLVM's name.
};

/// Memory of the host that kernels may use as global memory.
struct Buffer {
  enum class Use : uint8_t {
    /// It may only be read.
    Argument,
    /// It starts undefined, and must get only defined values.
    Result,
    /// It starts undefined, and may get anything.
    Workspace
  };

  std::string name;
  void *data;
  size_t bytes;
  Use use;
  /// For each byte, unless it is an argument. The simulator keeps this.
  llvm::BitVector isDefined;
};

/// What a CUtensorMap of the tiled kind holds. Axes go from the fastest.
struct TensorMap {
  static constexpr size_t kBytes = 128;
  static constexpr unsigned kMaxRank = 5;

  /// Writes the opaque form that kernels take. It refuses what the driver does.
  llvm::Error encode(void *map) const;
  /// Nothing unless `encode` wrote those bytes.
  static std::optional<TensorMap> decode(const void *map);

  uint64_t address;
  uint32_t rank, elementBytes;
  /// 0, 32, 64 or 128.
  uint32_t swizzleBytes;
  std::array<uint32_t, kMaxRank> box;
  std::array<uint64_t, kMaxRank> shape;
  /// In bytes, for each axis but the first.
  std::array<uint64_t, kMaxRank - 1> strides;
};

struct Launch {
  std::array<unsigned, 3> grid, block;
  unsigned sharedBytes;
  /// The address of each parameter's value.
  void *const *parameters;
  /// Programmatic dependent launch: the previous kernel may still be running.
  bool startsEarly;
  /// For the order in which warps run and asynchronous operations finish.
  uint64_t seed;
};

struct Code;

class Kernel {
public:
  /// Reads the `.entry` of that name. An unknown instruction is an error.
  static llvm::Expected<Kernel> load(llvm::StringRef ptx, llvm::StringRef name);

  llvm::ArrayRef<uint32_t> getParameterSizes() const;

  /// Runs the grid to its end or its first fault, on the calling thread. Where
  /// buffers overlap, the first that allows an access is taken.
  llvm::Error run(const Launch &launch,
                  llvm::MutableArrayRef<Buffer> buffers) const;

private:
  std::shared_ptr<const Code> code;
};

} // namespace mlir::qgemm::simulator

#endif // QGEMM_SIMULATOR_SIMULATOR_H
