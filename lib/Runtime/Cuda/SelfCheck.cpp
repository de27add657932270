#include "qgemm/Runtime/SelfCheck.h"

#include "qgemm/Runtime/CudaDriver.h"

#include <cstring>
#include <map>
#include <mutex>
#include <random>

using namespace mlir::qgemm;
using runtime::CheckData;

static size_t countElements(const QGemmCheckTensor &tensor) {
  return size_t{tensor.rows} * tensor.columns;
}

CheckData::CheckData(std::span<const QGemmCheckTensor> tensors,
                     size_t arguments)
    : tensors(tensors), arguments(arguments) {
  constexpr size_t kAlignment = 256;
  // The standard fixes this sequence, so the compiler's host sees it too.
  std::mt19937 random; // NOLINT(bugprone-random-generator-seed)
  for (const QGemmCheckTensor &tensor : tensors) {
    size_t start = (bytes.size() + kAlignment - 1) / kAlignment * kAlignment;
    offsets.push_back(start);
    bytes.resize(start + countElements(tensor) * tensor.elementBytes);
    for (size_t at = start; at < bytes.size(); at += tensor.elementBytes) {
      uint32_t element = (random() & tensor.mask) | tensor.bits;
      std::memcpy(&bytes[at], &element, tensor.elementBytes);
    }
  }
}

std::vector<QGemmTensor> CheckData::describe(void *base) const {
  std::vector<QGemmTensor> described;
  described.reserve(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i)
    described.push_back({static_cast<uint8_t *>(base) + offsets[i],
                         {tensors[i].rows, tensors[i].columns},
                         {tensors[i].columns, 1}});
  return described;
}

/// FNV-1a, for which the two zeros are the same.
uint64_t CheckData::hashResults() const {
  constexpr uint32_t kNegativeZero = 0x80000000;
  uint64_t hash = 0xCBF29CE484222325;
  for (size_t i = arguments; i < tensors.size(); ++i) {
    for (size_t j = 0; j < countElements(tensors[i]); ++j) {
      uint32_t word = 0;
      std::memcpy(&word, &bytes[offsets[i] + j * sizeof(word)], sizeof(word));
      word = word == kNegativeZero ? 0 : word;
      for (int shift = 0; shift < 32; shift += 8)
        hash = (hash ^ (word >> shift & 0xFF)) * 0x100000001B3;
    }
  }
  return hash;
}

std::optional<std::string>
runtime::runSelfCheck(const QGemmSelfCheck &check,
                      const std::function<int32_t(QGemmCall *)> &entry) {
  const cuda::Driver &driver = cuda::Driver::get();
  cuda::RelaxedCaptureMode relaxed;
  CheckData data(std::span(check.tensors, check.arguments + check.results),
                 check.arguments);
  std::span<uint8_t> bytes = data.getBytes();
  void *memory = nullptr;
  cuda::Stream stream = nullptr;
  auto launch = [&] {
    std::vector<QGemmTensor> tensors = data.describe(memory);
    QGemmCall call = {.tensors = tensors.data(), .stream = stream};
    return entry(&call);
  };

  std::optional<std::string> failure;
  if (driver.allocate(&memory, bytes.size()) ||
      driver.createStream(&stream, cuda::kStreamNonBlocking) ||
      driver.copyToDeviceAsync(memory, bytes.data(), bytes.size(), stream) ||
      launch() ||
      driver.copyToHostAsync(bytes.data(), memory, bytes.size(), stream) ||
      driver.synchronizeStream(stream))
    failure = qgemmGetLastError();
  else if (data.hashResults() != check.expected)
    failure = "its results differ from the reference's";
  if (stream)
    driver.destroyStream(stream);
  if (memory)
    driver.deallocate(memory);
  return failure;
}

runtime::Verdict
runtime::judgeOnce(std::string_view instruction,
                   const std::function<std::optional<std::string>()> &run) {
  using Failures = std::map<std::string, std::string, std::less<>>;
  static std::mutex mutex;
  // Never destroyed, since a host may call functions while it exits.
  static auto &devices = *new std::map<int, Failures>;
  int device = 0;
  if (cuda::Driver::get().getContextDevice(&device))
    return {qgemmGetLastError(), true};
  std::scoped_lock lock(mutex);
  Failures &failures = devices[device];
  auto known = failures.find(instruction);
  bool isNew = known == failures.end();
  if (isNew) {
    known = failures.emplace(instruction, "").first;
    if (std::optional<std::string> failure = run())
      known->second = known->first + " has failed its self-check on GPU " +
                      std::to_string(device) + " (" + *failure +
                      "), so products use the slower mma.sync. Please send us "
                      "what `python -m qgemm.report` prints";
  }
  return {known->second.empty() ? nullptr : known->second.c_str(), isNew};
}
