// A GPU and its memory. Every function here enters the GPU's primary context by
// itself, as does Program::call.

#ifndef QGEMM_JIT_DEVICE_H
#define QGEMM_JIT_DEVICE_H

#include "qgemm/Target/Target.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

#include <atomic>
#include <memory>
#include <string>

namespace mlir::qgemm {

class Device {
public:
  /// The GPU with this CUDA ordinal, which lives as long as the process. The
  /// error says why there is none. No context is made until one is needed.
  static llvm::Expected<const Device &> get(int ordinal = 0);

  /// As `NVIDIA H100 80GB HBM3`.
  llvm::StringRef getName() const { return name; }
  /// As 90 for sm_90.
  int getComputeCapability() const { return computeCapability; }
  bool canRun(const Target &target) const;

  /// Runs `work` with the primary context current, which is the one that
  /// PyTorch, JAX and CuPy use, and then restores the thread's own.
  llvm::Error withContext(llvm::function_ref<llvm::Error()> work) const;

  /// Waits for all work. A kernel's fault is reported here.
  llvm::Error synchronize() const;

  /// From any of its memory, in order with the default stream's work.
  llvm::Error copyToHost(void *destination, void *source, size_t bytes) const;

  /// The GPU's seconds for what `launch` puts on the default (null) stream.
  llvm::Expected<double> time(llvm::function_ref<llvm::Error()> launch) const;

  /// The same for what it puts on the stream that it is given, as the median of
  /// a burst of replays of a CUDA graph.
  llvm::Expected<double>
  timeGraph(llvm::function_ref<llvm::Error(void *stream)> launch) const;

private:
  Device() = default;

  int handle = 0;
  std::string name;
  int computeCapability = 0;
  mutable std::atomic<void *> context = nullptr;
};

/// Owns bytes of a GPU's memory, aligned to 256. An empty buffer is null.
class DeviceBuffer {
public:
  static llvm::Expected<DeviceBuffer> allocate(const Device &device,
                                               size_t bytes);

  void *data() const { return memory.get(); }
  size_t size() const { return bytes; }

  /// Both copy size() bytes, in order with the default stream's work.
  llvm::Error copyFromHost(const void *source);
  llvm::Error copyToHost(void *destination) const;

private:
  struct Deleter {
    void operator()(void *memory) const;
    const Device *device;
  };

  DeviceBuffer(const Device &device, void *memory, size_t bytes)
      : memory(memory, Deleter{&device}), bytes(bytes) {}
  const Device &getDevice() const { return *memory.get_deleter().device; }

  std::unique_ptr<void, Deleter> memory;
  size_t bytes;
};

} // namespace mlir::qgemm

#endif // QGEMM_JIT_DEVICE_H
