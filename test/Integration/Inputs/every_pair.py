"""Every pair of formats gets a tensor-core or a vector instruction, on each target named."""

import re
import subprocess
import sys

ELEMENTS = {
    "f4E2M1FN": 4,
    "f6E2M3FN": 6,
    "f6E3M2FN": 6,
    "f8E4M3FN": 8,
    "f8E5M2": 8,
    "i8": 8,
    "i4": 4,
    "i2": 2,
    "bf16": 16,
    "f16": 16,
    "f32": 32,
}
SCALES = ["f8E8M0FNU", "f8E4M3FN", "f16", "bf16", "f32"]
BLOCKS = [16, 32, 64, 128, 256]
ON_GPUS = {"mma.sync", "wgmma", "mma.block_scale", "tcgen05", "tcgen05.block_scale"}


def write_side(name, element, scale, block):
    matrix = f"tensor<64x256x{element}>"
    if ELEMENTS[element] > 8:
        return [f"%{name}: {matrix}"], "", f"%{name} : {matrix}"
    stored, grid = f"tensor<64x{32 * ELEMENTS[element]}xi8>", f"tensor<64x{256 // block}x{scale}>"
    encoding = "as ternary" if element == "i2" else ""
    return (
        [f"%{name}_bytes: {stored}", f"%{name}_scale: {grid}"],
        f"%{name} = qgemm.unpack %{name}_bytes : {stored} -> {matrix}",
        f"%{name} : {matrix} {encoding} scale %{name}_scale : {grid} per 1x{block}",
    )


def write_pair(number, lhs, rhs):
    scale, block = SCALES[number % 5], BLOCKS[number // 5 % 5]
    a, w = write_side("a", lhs, scale, block), write_side("w", rhs, scale, block)
    return f"""func.func @f{number}({", ".join(a[0] + w[0])}, %c: tensor<64x64xf32>)
        -> tensor<64x64xf32> {{ {a[1]} {w[1]}
      %d = qgemm.matmul lhs({a[2]}) rhs({w[2]}) into %c : tensor<64x64xf32>
      return %d : tensor<64x64xf32> }}"""


PAIRS = [(lhs, rhs) for lhs in ELEMENTS for rhs in ELEMENTS]
MODULE = "\n".join(write_pair(number, *pair) for number, pair in enumerate(PAIRS))

for target in sys.argv[1:]:
    passes = [f"set-target=target={target}", "check-shapes", "split-activations", "decode-ahead"]
    passes += ["expand-graph", "form-kernels", "select-schedules"]
    command = ["qgemm-opt", *(f"--qtile-{name}" for name in passes)]
    scheduled = subprocess.run(command, input=MODULE, stdout=subprocess.PIPE, text=True, check=True)
    for (lhs, rhs), text in zip(PAIRS, scheduled.stdout.split("func.func")[1:], strict=True):
        schedules = re.findall(r'schedule = "v1:instruction=([\w.]+)([^"]*)', text)
        assert schedules, (target, lhs, rhs)
        if target == "sm_90a" and ELEMENTS[rhs] <= 8:
            # `mma.sync` may take the fewest rows.
            assert "wgmma" in dict(schedules), (lhs, rhs)
        for instruction, rest in schedules:
            if target.startswith("sm_"):
                assert instruction in ON_GPUS, (target, lhs, rhs)
            else:
                assert int(re.search(r"vector=1x(\d+)", rest)[1]) >= 4, (target, lhs, rhs)
