"""Wraps the instructions on standard input in a kernel `k`, whose one parameter is in %out.

%t is the thread, %s the start of shared memory, and %mine and %word the thread's words in each.
"""

import sys

print(f""".version 8.8
.target sm_90a
.extern .shared .align 1024 .b8 memory[];
.entry k(.param .u64 result) {" ".join(sys.argv[1:])} {{ \
.reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<16>, %t, %s, %word; .reg .b64 %d<4>, %out, %mine; \
ld.param.b64 %out, [result]; mov.u32 %t, %tid.x; mov.u32 %s, memory; \
mad.wide.u32 %mine, %t, 4, %out; mad.lo.u32 %word, %t, 4, %s;
{sys.stdin.read()}ret;
}}""")
