// The limits on input, which docs/limits.md states. Python reads them from its
// extension.

#ifndef QGEMM_SUPPORT_LIMITS_H
#define QGEMM_SUPPORT_LIMITS_H

#include <cstdint>

namespace mlir::qgemm {

inline constexpr int64_t kMiB = int64_t{1} << 20;

// Tensors.

/// Of a matrix, a block or an origin along one axis.
inline constexpr int64_t kMaxSize = int64_t{1} << 30;
/// Of an argument or a result: a stack of matrices.
inline constexpr int64_t kMaxRank = 3;
/// What a layout may pad an axis to. It keeps padded sizes far from overflow.
inline constexpr int64_t kMaxGranule = int64_t{1} << 20;
/// Of one tensor in the workspace, so that their sum cannot overflow.
inline constexpr int64_t kMaxIntermediateBytes = int64_t{1} << 48;
inline constexpr int64_t kMaxGroups = 4096;
/// Of a row that a kernel holds whole. A GPU's block keeps it in registers.
inline constexpr int64_t kMaxRowLength = 16384;
/// The indices in a row of `top_k`, `route` or `gather_sum`, which are
/// unrolled.
inline constexpr int64_t kMaxRowIndices = 64;
/// In one `qgemm.batch`.
inline constexpr int64_t kMaxProblems = 32;

// Functions.

/// Arguments and results. LLVM takes superlinear time over their checks.
inline constexpr int64_t kMaxParameters = 512;
/// Nested ones included. Passes recurse along chains of them.
inline constexpr int64_t kMaxFunctionOps = 2048;
/// A GPU's kernel repeats each for every accumulator of a thread.
inline constexpr int64_t kMaxEpilogueOps = 512;
/// What one kernel reads and writes.
inline constexpr int64_t kMaxKernelTensors = 32;

// Files.

inline constexpr int64_t kMaxSourceBytes = 16 * kMiB;
/// For qgemm-opt, whose input may hold a model's weights.
inline constexpr int64_t kMaxModuleBytes = 512 * kMiB;
/// A safetensors or GGUF header, or a checkpoint's JSON file.
inline constexpr int64_t kMaxHeaderBytes = 64 * kMiB;
inline constexpr int64_t kMaxTuningBytes = 16 * kMiB;
inline constexpr int64_t kMaxCacheEntryBytes = 256 * kMiB;
/// The tensors in a file, or the schedules. LLVM takes 4 KB for each.
inline constexpr int64_t kMaxFileEntries = int64_t{1} << 17;
/// Of a tensor in a file.
inline constexpr int64_t kMaxStoredRank = 32;
/// Of brackets. The parsers recurse into them.
inline constexpr int64_t kMaxSourceNesting = 256, kMaxJsonNesting = 16;
/// The same with every alias expanded, where each alias counts as one more.
/// Whatever walks an attribute, a type or a location recurses into those.
inline constexpr int64_t kMaxAliasNesting = 2048;
/// In one affine expression. The parser recurses at each.
inline constexpr int64_t kMaxAffineOperators = 1024;

} // namespace mlir::qgemm

#endif // QGEMM_SUPPORT_LIMITS_H
