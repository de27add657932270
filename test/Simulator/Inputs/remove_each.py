"""Removes each wait and fence of a function's kernels in turn, and prints what the simulator says.

usage: remove_each.py FILE TARGET SCHEDULE [--dim=NAME=SIZE...]

No result is compared with anything, so a removal counts as caught only if it is reported.
"""

import json
import os
import re
import subprocess
import sys
import tempfile

WAIT = re.compile(
    r"^\s*(mbarrier\.(?:try|test)_wait|bar\.sync|bar\.warp\.sync|barrier\.cluster\.wait"
    r"|fence\.mbarrier_init|fence\.proxy\.async|wgmma\.fence|wgmma\.wait_group|cp\.async\.bulk\.wait_group"
    r"|griddepcontrol\.wait)\b[^;]*;",
    re.MULTILINE,
)

file, target, schedule, *sizes = sys.argv[1:]
common = [file, f"--target={target}", f"--schedule={schedule}"]
ptx = subprocess.check_output(["qgemm-compile", *common, "--emit=ptx"], text=True)

with tempfile.TemporaryDirectory() as cache:

    def simulate(text, *more):
        command = ["qgemm-run", *common, *sizes, "--simulate", "--ptx=-", *more]
        environment = os.environ | {"QGEMM_CACHE_DIR": cache}
        return subprocess.run(command, input=text, capture_output=True, text=True, env=environment)

    whole = simulate(ptx, "--check", "--explain", "--json")
    assert whole.returncode == 0, whole.stderr
    for kernel in json.loads(whole.stdout)["kernels"]:
        if not kernel.get("launched"):
            continue
        start = ptx.index(f".entry {kernel['name']}(")
        for wait in WAIT.finditer(ptx, start, (ptx + ".entry").index(".entry", start + 1)):
            # The loop around a wait for an mbarrier then ends at once.
            rest = "mov.pred done, 1;" if wait[1].startswith("mbarrier") else ""
            result = simulate(ptx[: wait.start(1)] + rest + ptx[wait.end() :])
            assert result.returncode in (0, 1), result.stderr
            line = ptx.count("\n", start, wait.start(1)) + 1
            message = re.search(r"error: \w+: (.*)", result.stderr)
            print(
                f"{kernel['name']}, line {line}: {wait[1]}: {message[1] if message else 'SURVIVES'}"
            )
