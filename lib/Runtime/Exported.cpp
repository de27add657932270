#include "qgemm/Runtime/Exported.h"

#include "Core/CheckMemory.h"
#include "qgemm/Runtime/CudaDriver.h"
#include "qgemm/Runtime/Errors.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdio>
#include <span>
#include <string_view>

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

using namespace mlir::qgemm;

static bool hasFeature(std::string_view name) {
#ifdef __x86_64__
  enum Register { Eax, Ebx, Ecx, Edx };
  // The registers that the operating system must save.
  constexpr unsigned ymm = 0x06, zmm = 0xE6;
  constexpr struct {
    std::string_view name;
    unsigned leaf, subleaf, word, bit, saved;
  } features[] = {
      {"+fma", 1, 0, Ecx, bit_FMA, ymm},
      {"+f16c", 1, 0, Ecx, bit_F16C, ymm},
      {"+avx2", 7, 0, Ebx, bit_AVX2, ymm},
      {"+avxvnni", 7, 1, Eax, bit_AVXVNNI, ymm},
      {"+avx512f", 7, 0, Ebx, bit_AVX512F, zmm},
      {"+avx512bw", 7, 0, Ebx, bit_AVX512BW, zmm},
      {"+avx512dq", 7, 0, Ebx, bit_AVX512DQ, zmm},
      {"+avx512vl", 7, 0, Ebx, bit_AVX512VL, zmm},
      {"+avx512vnni", 7, 0, Ecx, bit_AVX512VNNI, zmm},
      {"+avx512bf16", 7, 1, Eax, bit_AVX512BF16, zmm},
  };
  unsigned words[4] = {}, saved = 0;
  auto read = [&](unsigned leaf, unsigned subleaf) {
    return __get_cpuid_count(leaf, subleaf, &words[Eax], &words[Ebx],
                             &words[Ecx], &words[Edx]);
  };
  if (read(1, 0) && (words[Ecx] & bit_OSXSAVE))
    asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  for (const auto &feature : features)
    if (feature.name == name)
      return (saved & feature.saved) == feature.saved &&
             read(feature.leaf, feature.subleaf) &&
             (words[feature.word] & feature.bit);
#elif defined(__aarch64__)
  if (name == "+dotprod")
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
  if (name == "+i8mm")
    return getauxval(AT_HWCAP2) & HWCAP2_I8MM;
#endif
  return false;
}

/// Asks once, since `cpuid` takes microseconds in a virtual machine.
static bool runsOnCpu(QGemmVariant &variant) {
  enum { Unknown, Runs, DoesNotRun };
  std::atomic_ref<int32_t> state(variant.state);
  if (state == Unknown) {
    bool runs = true;
    for (std::string_view rest = variant.features; !rest.empty();) {
      std::string_view name = rest.substr(0, rest.find(','));
      runs &= hasFeature(name);
      rest.remove_prefix(std::min(rest.size(), name.size() + 1));
    }
    state = runs ? Runs : DoesNotRun;
  }
  return state == Runs;
}

static int32_t getCapability(int &capability) {
  const cuda::Driver &driver = cuda::Driver::get();
  int device = 0, major = 0, minor = 0;
  if (driver.getContextDevice(&device) ||
      driver.getDeviceAttribute(&major, cuda::kDeviceCapabilityMajor, device) ||
      driver.getDeviceAttribute(&minor, cuda::kDeviceCapabilityMinor, device))
    return runtime::fail(QGEMM_DEVICE_ERROR,
                         std::string("a CUDA context must be current: ") +
                             qgemmGetLastError());
  capability = major * 10 + minor;
  return QGEMM_OK;
}

/// Why the GPU must not run it, if so. The first to learn that says it.
static const char *findFailure(const QGemmVariant &variant) {
  for (const QGemmSelfCheck &check :
       std::span(variant.checks, variant.checkCount)) {
    auto [failure, isNew] = runtime::judgeOnce(check.instruction, [&] {
      return runtime::runSelfCheck(check, check.entry);
    });
    if (failure && isNew)
      std::fprintf(stderr, "qgemm: %s\n", failure);
    if (failure)
      return failure;
  }
  return nullptr;
}

/// Finds the first variant that this CPU or GPU runs, and that `accepts`.
template <typename Accepts>
static int32_t choose(std::span<QGemmVariant> variants, QGemmVariant *&chosen,
                      Accepts accepts) {
  int capability = 0;
  if (variants.front().leastCapability != 0)
    if (int32_t status = getCapability(capability))
      return status;
  for (QGemmVariant &variant : variants) {
    if (variant.leastCapability <= capability &&
        capability <= variant.mostCapability && runsOnCpu(variant) &&
        accepts(variant)) {
      chosen = &variant;
      return QGEMM_OK;
    }
  }

  std::string targets;
  for (const QGemmVariant &variant : variants)
    if (!targets.ends_with(variant.target))
      targets += (targets.empty() ? "" : ", ") + std::string(variant.target);
  return runtime::fail(
      QGEMM_DEVICE_ERROR,
      (capability ? "this GPU, an sm_" + std::to_string(capability) + ","
                  : "this CPU") +
          " runs none of the targets that were compiled: " + targets);
}

int32_t qgemmRtDispatch(QGemmVariant *variants, int64_t count,
                        const QGemmSlot *slots, QGemmCall *call) {
  if (int32_t status =
          call->isQuery ? QGEMM_OK : runtime::checkMemory(*call, slots))
    return status;
  QGemmVariant *chosen = nullptr;
  int32_t status =
      choose(std::span(variants, count), chosen,
             [](const QGemmVariant &each) { return !findFailure(each); });
  return chosen ? chosen->entry(call) : status;
}

int32_t qgemmRtSelfCheck(QGemmVariant *variants, int64_t count) {
  QGemmVariant *best = nullptr;
  int32_t status = choose(std::span(variants, count), best,
                          [](const QGemmVariant &) { return true; });
  const char *failure = best ? findFailure(*best) : nullptr;
  return failure ? runtime::fail(QGEMM_DEVICE_ERROR, failure) : status;
}

int32_t qgemmRtReport(int32_t status) {
  if (status != QGEMM_OK)
    std::fprintf(stderr, "qgemm: %s\n", qgemmGetLastError());
  return status;
}

/// LLVM calls this to round to bf16, and libgcc has it only from GCC 13 on.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" QGEMM_EXPORT __attribute__((weak)) __bf16 __truncsfbf2(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  bits = value != value ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1);
  return std::bit_cast<__bf16>(static_cast<uint16_t>(bits >> 16));
}
