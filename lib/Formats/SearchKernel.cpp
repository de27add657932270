// The search as a GPU kernel, in which a thread takes one block at a time.

#ifdef __NVPTX__
#include "qgemm/Formats/Search.h"

// Nothing but the kernel is left once all is inlined.
#pragma clang attribute push([[clang::internal_linkage]], apply_to = function)
#include "BlockFit.cpp"
#include "Strip.cpp"
#pragma clang attribute pop

extern "C" [[clang::nvptx_kernel]] void qgemm_search(const Job job,
                                                     Floats *workspace) {
  int64_t size = __nvvm_read_ptx_sreg_ntid_x(),
          thread = __nvvm_read_ptx_sreg_ctaid_x() * size +
                   __nvvm_read_ptx_sreg_tid_x(),
          lane = thread % kWarpSize;
  Floats *scratch =
      workspace + (thread - lane) * Strip::measureScratch(job.format) + lane;
  int64_t across = countBlocks(job.columns, job.format.block);
  for (int64_t task = thread; task < job.rows * across;
       task += __nvvm_read_ptx_sreg_nctaid_x() * size)
    Strip(job, task / across, scratch).run(task % across * job.format.block);
}
#endif
