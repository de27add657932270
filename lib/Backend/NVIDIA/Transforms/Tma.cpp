#include "Tma.h"

#include "../Architectures.h"
#include "../IR/Dialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "qgemm/Support/Intrinsics.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

static Value getHostData(ViewOp view) {
  StackOp stack = getStack(view);
  return stack ? stack.getData() : view.getData();
}

static Value getHostRows(ViewOp view) {
  if (auto locate = view.getRows().getDefiningOp<FindGroupOp>())
    return locate.getGroups().getDefiningOp<GroupsOp>().getRows();
  return view.getRows();
}

Value TensorMaps::get(KernelOp kernel, ViewOp view, IndexMap slice, Point box,
                      int64_t swizzle, bool isLast) {
  std::array numbers = {slice.origin, slice.step, box[kRow],
                        box[kColumn], swizzle,    int64_t{isLast}};
  for (Entry &entry : entries)
    if (entry.kernel == kernel && entry.numbers == numbers &&
        getHostData(entry.view) == getHostData(view) &&
        entry.view.getType() == view.getType() &&
        entry.view->getOperands().drop_front() ==
            view->getOperands().drop_front())
      return entry.map;

  Emitter host(kernel);
  StackOp stack = getStack(view);
  Value map = host.make<TensorMapOp>(
      host.advance(getHostData(view), host.mul(view.getStride(), slice.origin)),
      host.mul(view.getStride(), slice.step),
      countRows(host, getHostRows(view), slice), view.getColumns(),
      stack ? stack.getCount() : Value(), stack ? stack.getEvery() : Value(),
      view.getBits() / 8, ArrayRef<int64_t>(box), swizzle, isLast);
  entries.push_back({kernel, view, numbers, map});

  // Otherwise the first copy would wait for it.
  Emitter b(kernel.getLoc(), OpBuilder::atBlockBegin(kernel.getBody()));
  b.when(b.eq(b.make<NVVM::ThreadIdXOp>(b.getI32Type()), kWarpSize),
         [&] { emitAsm(b, "prefetch.tensormap [$0];", "l", nullptr, map); });
  return map;
}

SmallVector<Value> nvidia::getTmaCoordinates(Emitter &b,
                                             const ViewPosition &place) {
  SmallVector<Value> corner = {place.position[kColumn], place.position[kRow]};
  if (auto member = place.view.getData().getDefiningOp<StackSliceOp>())
    corner.push_back(member.getGroup());
  for (Value &index : corner)
    index = b.zext(index, b.getI32Type());
  return corner;
}
