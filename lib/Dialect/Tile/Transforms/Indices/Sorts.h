// One task of each of two stable sorts, for a `qgemm.route`.

#ifndef QGEMM_LIB_DIALECT_TILE_TRANSFORMS_INDICES_SORTS_H
#define QGEMM_LIB_DIALECT_TILE_TRANSFORMS_INDICES_SORTS_H

#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Dialect/Tile/Transforms/Indices.h"

namespace mlir::qgemm::tile {

/// The memory of a route. An entry's key is its group, or `groups` for none.
/// Keys and places are i32.
class Route {
public:
  Route(Emitter &b, RouteOp op);

  Value countEntries() const { return b.mul(ids.rows, ids.columns); }
  /// The keys of a row that is in bounds.
  SmallVector<Value> readKeys(Value row) const;
  void writeEnd(Value group, Value end) const;
  void writeEntry(Position entry, Value key, Value place) const;

  StoredIndices ids;
  int64_t groups;

private:
  void write(Value result, Position at, Value number) const;

  Emitter &b;
  mutable RouteOp op;
};

/// The threads of a task, which may be several subgroups.
class TaskThreads {
public:
  TaskThreads(Emitter &b, const Subgroup &subgroup, const Schedule &schedule);

  int64_t size() const { return subgroups * subgroup.size(); }
  Value getThread() const;
  /// The sums of `own` over the earlier threads, and over all.
  std::pair<Value, Value> scan(Value own) const;

private:
  Value getLane() const;

  Emitter &b;
  const Subgroup &subgroup;
  int64_t subgroups;
};

/// A task is a key, and its threads share out the rows. They count the entries
/// with lower keys, and then put those with this key after them.
void emitCountingSort(Emitter &b, const Route &route,
                      const TaskThreads &threads, Value task);

/// A task is an entry, or after those a group's end. Its one thread counts the
/// entries that come before it. That takes quadratic time, but no exchange.
void emitRankSort(Emitter &b, const Route &route, Value task);

} // namespace mlir::qgemm::tile

#endif // QGEMM_LIB_DIALECT_TILE_TRANSFORMS_INDICES_SORTS_H
