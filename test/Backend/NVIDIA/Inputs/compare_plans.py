"""Reads IR, and prints each kernel's plan of shared memory beside what it allocates."""

import re
import sys

for kernel in re.split(r"\bqtile\.kernel\b", sys.stdin.read())[1:]:
    if plan := re.search(r"qnvidia\.shared_memory = \{([^}]*)\}", kernel):
        planned = sum(map(int, re.findall(r"= (\d+)", plan[1])))
        allocated = sum(map(int, re.findall(r"qtile\.alloc (\d+)", kernel)))
        print("exact" if planned == allocated else f"differs: {allocated}, and {plan[0]}")
