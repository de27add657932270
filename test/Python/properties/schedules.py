"""Random hints. The compiler says which of them are legal."""

import qgemm as qg

_YES_NO = ["yes", "no"]

_ON_CPUS = {
    "instruction": [
        "fma",
        "inner",
        "dot4",
        "vpmaddwd",
        "vpmaddubsw",
        "vpdpbusd",
        "vdpbf16ps",
        "table",
    ],
    "band": [1, 2, 3, 64],
    "copy": ["plain", "direct", "direct"],
    "stages": [1, 2, 3, 8],
    "gating": ["together", "two_pass"],
}
_ON_GPUS = {
    "instruction": ["mma.sync", "wgmma", "mma.block_scale"],
    "band": [1, 2, 3, 4, 32],
    "warps": [f"{rows}x{columns}" for rows in (1, 2, 3, 4, 8) for columns in (1, 1, 2, 4, 8)],
    "copy": ["plain", "cp.async", "tma"],
    "gating": ["together", "shared", "two_pass"],
    "stages": [1, 2, 2, 3, 4, 5],
    "persistent": _YES_NO,
    "operands": ["fp8", "int8", "bf16", "f16"],
    "step": [16, 32, 64, 128],
    "fold": _YES_NO,
    "swap": _YES_NO,
    "store": ["direct", "plain", "tma"],
    "blocks": [1, 2, 3],
    "unroll": [1, 2, 3, 4],
}
_IN_CLUSTERS = {"split": [2, 2, 3, 4, 5, 8], "early": _YES_NO, "prefetch": [0, 1, 5]}
_ON_HOPPER = {
    "instruction": ["mma.sync", *["wgmma"] * 5],
    "copy": ["plain", "cp.async", *["tma"] * 4],
    "cluster": [2],
    "roles": _YES_NO,
    "copiers": [1, 2, 3, 4],
    "overlap": ["none", "decoding", "sums"],
    "stream": _YES_NO,
}


def _draw_for_cpu(random):
    rows, vectors, lanes = map(random.choice, ([1, 2, 3, 6], [1, 2, 4], [4, 8, 16]))
    down, across, depth = map(
        random.choice, ([1, 2, 5, 16], [1, 2, 3, 8], [16, 32, 48, 64, 128, 128, 256])
    )
    tile = f"tile={rows * down}x{vectors * lanes * across}x{depth}"
    return [tile, f"registers={rows}x{vectors}", f"vector=1x{lanes}"]


def _draw_for_gpu(random):
    """`wgmma` needs one side to be a multiple of 64."""
    sides = [
        random.choice([64, 64, 64, 64, 128, 128, 128, 192, 256, 16, 32, 48]),
        random.choice([8, 16, 16, 24, 32, 32, 48, 64, 64, 80, 96, 112, 128, 128, 192, 256]),
    ]
    rows, columns = random.sample(sides, 2)
    depth = random.choices([32, 64, 128, 256, 512], weights=[2, 6, 14, 3, 1])[0]
    return [f"tile={rows}x{columns}x{depth}"]


def _list_choices(target):
    if "sm_" not in target:
        return _ON_CPUS
    choices = _ON_GPUS if target.endswith(("sm_80", "sm_89")) else _ON_GPUS | _IN_CLUSTERS
    return choices | _ON_HOPPER if target.endswith("sm_90a") else choices


def find_legal(random, target, run):
    """Call `run` on hints until one is legal, and return that. Others must say why they are not.

    Few random hints are legal, so each is tried again without a field that its refusal names.
    """
    choices, is_gpu = _list_choices(target), "sm_" in target
    for _ in range(12):
        tile = _draw_for_gpu(random) if is_gpu else _draw_for_cpu(random) * (random.random() < 0.7)
        names = random.sample(list(choices), random.randint(1, len(choices) * 2 // 3))
        fields = {name: random.choice(choices[name]) for name in names}
        if target.endswith("sm_90a"):
            fields |= random.choice([{}, {}, {"cluster": 2}, {"split": random.randint(2, 8)}])
        while True:
            hint = "v1:" + ",".join(tile + [f"{name}={value}" for name, value in fields.items()])
            try:
                run(hint)
                return hint
            except qg.Error as error:
                rule = str(error).partition(f"the schedule '{hint}' is invalid: ")[2]
                if not rule:
                    raise
            if not fields:
                break
            named = [name for name in fields if name[:4] in rule or f" {fields[name]} " in rule]
            del fields[random.choice(named or list(fields))]
    run(None)
    return None
