#include "BlockReduction.h"

#include "KOrder.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::generic;

/// The columns that are evaluated, and so checked against bounds, at once.
static constexpr int64_t kLeastColumns = 32;

static int64_t getBlockLength(ReduceOp op) {
  return getShape(op.getInput())[kColumn] / getShape(op)[kColumn];
}

/// The signed bytes that `op` sums, or null.
static Value findSummedBytes(ReduceOp op) {
  auto widen = op.getInput().getDefiningOp<arith::ExtSIOp>();
  return widen && !op.getLargest() &&
                 getElementBits(widen.getIn().getType()) == 8
             ? widen.getIn()
             : nullptr;
}

/// The sum of the four signed bytes in each word.
static Value sumWithinWords(Emitter &b, Value bytes) {
  Value halves = b.reinterpret(bytes, b.getI16Type());
  Value eight = b.constant(halves.getType(), 8);
  Value pairs = b.sext(b.add(b.make<arith::ShRSIOp>(b.shl(halves, 8), eight),
                             b.make<arith::ShRSIOp>(halves, eight)),
                       b.getI32Type());
  auto pick = [&](int64_t parity) {
    return b.pick(
        pairs, llvm::map_to_vector(llvm::seq(getLength(pairs) / 2),
                                   [&](int64_t i) { return 2 * i + parity; }));
  };
  return b.add(pick(0), pick(1));
}

/// The lanes of two vectors that hold the even or the odd words of each chunk,
/// or else the even or the odd chunks.
static SmallVector<int64_t> listAlternate(int64_t lanes, bool isWithinChunks,
                                          int64_t parity) {
  return llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
    int64_t word = lane % kWordsPerChunk, chunk = lane - word;
    return isWithinChunks ? word / 2 * lanes + chunk + word % 2 * 2 + parity
                          : 2 * chunk + parity * kWordsPerChunk + word;
  });
}

int64_t generic::countBlocksAtOnce(ReduceOp op, int64_t lanes) {
  constexpr int64_t kShortestBlock = 16, kLongestBlock = 256, kMostVectors = 32;
  int64_t length = getBlockLength(op), blocks = getShape(op)[kColumn];
  if (!op.getType().getElementType().isInteger(32) || blocks == 1 ||
      !llvm::isPowerOf2_64(length) || length < kShortestBlock ||
      length > kLongestBlock || lanes < kWordsPerChunk)
    return 0;
  int64_t words = findSummedBytes(op) ? length / 4 : length;
  return std::gcd(blocks,
                  std::clamp<int64_t>(kMostVectors * lanes / words, 1, lanes));
}

Value generic::reduceBlocks(Emitter &b, Evaluator &evaluator, ReduceOp op,
                            Position corner, int64_t count, int64_t lanes) {
  auto combine = [&](Value lhs, Value rhs) {
    return op.getLargest() ? b.max(lhs, rhs) : b.add(lhs, rhs);
  };
  Value bytes = findSummedBytes(op);
  int64_t length = getBlockLength(op), perLane = bytes ? 4 : 1;
  int64_t columns =
      std::min(count * length, std::max(lanes * perLane, kLeastColumns));
  lanes = std::min(lanes, columns / perLane);
  if (corner[kColumn])
    corner[kColumn] = b.mul(corner[kColumn], length);

  // First each block is brought down to at most one vector. `blocks` numbers
  // the block of each lane.
  SmallVector<Value> vectors;
  SmallVector<int64_t> blocks;
  for (int64_t first = 0; first < count * length; first += columns) {
    Value read =
        evaluator.get(bytes ? bytes : op.getInput(),
                      {corner, {0, first}, Layout::rectangle({1, columns})});
    for (int64_t start = 0; start < columns; start += lanes * perLane) {
      Value part = b.slice(read, start, lanes * perLane);
      part = bytes ? sumWithinWords(b, part) : part;
      if ((first + start) % length != 0) {
        vectors.back() = combine(vectors.back(), part);
        continue;
      }
      vectors.push_back(part);
      for (int64_t lane : llvm::seq(lanes))
        blocks.push_back((first + start + lane * perLane) / length);
    }
  }

  // Each round halves the lanes of a block, and makes one vector of two.
  for (int64_t done = 1; done < std::min(lanes, length / perLane); done *= 2) {
    if (vectors.size() == 1) {
      vectors.push_back(Value(vectors.front()));
      blocks.append(SmallVector<int64_t>(blocks));
    }
    auto even = listAlternate(lanes, done < kWordsPerChunk, 0),
         odd = listAlternate(lanes, done < kWordsPerChunk, 1);
    SmallVector<Value> halved;
    SmallVector<int64_t> halvedBlocks;
    for (int64_t i = 0; i < std::ssize(vectors); i += 2) {
      Value lhs = b.make<vector::ShuffleOp>(vectors[i], vectors[i + 1], even);
      Value rhs = b.make<vector::ShuffleOp>(vectors[i], vectors[i + 1], odd);
      halved.push_back(combine(lhs, rhs));
      for (int64_t lane : even)
        halvedBlocks.push_back(blocks[i * lanes + lane]);
    }
    vectors = std::move(halved);
    blocks = std::move(halvedBlocks);
  }
  return b.pick(vectors.front(),
                llvm::map_to_vector(llvm::seq(count), [&](int64_t block) {
                  return llvm::find(blocks, block) - blocks.begin();
                }));
}
