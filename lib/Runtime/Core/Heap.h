// Memory for a whole program's temporaries, which one call keeps for the next.

#ifndef QGEMM_LIB_RUNTIME_CORE_HEAP_H
#define QGEMM_LIB_RUNTIME_CORE_HEAP_H

#include <algorithm>
#include <cstdint>
#include <vector>

namespace mlir::qgemm::runtime {

inline constexpr int64_t kMaxBytes = int64_t{1} << 48;

class Heap {
public:
  /// `obtain` gives fresh memory. Both give null if there is none.
  template <typename Obtain>
  void *allocate(int64_t bytes, Obtain obtain) {
    if (bytes < 0 || bytes > kMaxBytes)
      return nullptr;
    // The block that was freed last is the likeliest to be in a cache.
    auto found = std::find_if(idle.rbegin(), idle.rend(), [&](Block block) {
      return bytes <= block.bytes && block.bytes <= bytes + bytes / 4;
    });
    Block block{nullptr, bytes};
    if (found != idle.rend()) {
      block = *found;
      idle.erase(std::next(found).base());
    } else if (block.memory = obtain(); !block.memory) {
      return nullptr;
    }
    block.isStale = false;
    live.push_back(block);
    return block.memory;
  }

  /// Does nothing for memory that is not its own.
  void release(void *memory) {
    auto found = std::find_if(live.rbegin(), live.rend(), [&](Block block) {
      return block.memory == memory;
    });
    if (found == live.rend())
      return;
    idle.push_back(*found);
    live.erase(std::next(found).base());
  }

  /// Releases all, and gives up the blocks that this call has not used.
  std::vector<void *> endCall() {
    std::vector<void *> unused;
    if (live.empty() && std::ranges::all_of(idle, &Block::isStale))
      return unused;
    for (Block block : idle)
      if (block.isStale)
        unused.push_back(block.memory);
      else
        live.push_back(block);
    idle.clear();
    std::swap(idle, live);
    for (Block &block : idle)
      block.isStale = true;
    return unused;
  }

  /// Releases all, and keeps it.
  void releaseAll() {
    idle.insert(idle.end(), live.begin(), live.end());
    live.clear();
  }

  /// Between calls, that is all that it holds.
  template <typename Visit>
  void forEachIdle(Visit visit) const {
    for (Block block : idle)
      visit(block.memory);
  }

private:
  struct Block {
    void *memory;
    int64_t bytes;
    bool isStale = false;
  };

  std::vector<Block> live, idle;
};

} // namespace mlir::qgemm::runtime

#endif // QGEMM_LIB_RUNTIME_CORE_HEAP_H
