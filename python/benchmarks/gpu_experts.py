"""Times a block of experts on a GPU, from the router's choices to the summed output.

The peers are vLLM's Triton `fused_experts`, and Humming's indexed products between vLLM's routing
and summing kernels, where they can be imported. vLLM uses its own table of tile sizes, or the one
in VLLM_TUNED_CONFIG_FOLDER. Routing is uniform. The calls rotate through the experts, so L2 cannot
hold their weights. The method is otherwise that of gpu_fp8.py.
"""

import argparse
import importlib
import importlib.util
import statistics
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import qgemm as qg
from gpu_common import Tensor, Trial, check_norm, draw, time_trials
from gpu_workers import compile_ahead, start_worker

#: The weights' formats, and those of the activations.
FORMATS = {"fp8_128x128": "fp8_1x128", "int4_g128": None}
#: Of a result's norm. Rounding to FP8 changes a matrix by 0.03, to bf16 by 0.002, and to int4 by
#: 0.12. Humming quantizes the weights in its own way, so its error includes theirs.
MOST_ERROR = {"fp8_128x128": 0.07, "int4_g128": 0.02}
MOST_HUMMING_ERROR = {"fp8_128x128": 0.1, "int4_g128": 0.3}
CHECKED_TOKENS = 64
#: Humming's description of each.
HUMMING: dict[str, dict[str, object]] = {
    "fp8_128x128": {"dtype": "float8e4m3", "group_size": 128, "group_size_n": 128},
    "fp8_1x128": {"dtype": "float8e4m3", "group_size": 128},
    "int4_g128": {"dtype": "int4", "group_size": 128},
}
VLLM = "vllm.model_executor.layers.fused_moe"

#: Takes the tokens, their experts, and those experts' weights.
Block = Callable[[Tensor, Tensor, Tensor], Tensor]


class Sizes(NamedTuple):
    """The defaults are Qwen3-30B-A3B's."""

    experts: int = 128
    top_k: int = 8
    hidden: int = 2048
    intermediate: int = 768


def make_ours(format: str, gate_up: Tensor, down: Tensor) -> Block:
    """Return the layer that a converted model has."""
    qt = importlib.import_module("qgemm.torch")
    block: Block = qt.Experts(qg.quantize(gate_up, format), qg.quantize(down, format)).eval()
    return block


def make_vllm(format: str, gate_up: Tensor, down: Tensor) -> Block:
    """It gets the same codes and scales."""
    kernels, configs = (importlib.import_module(f"{VLLM}.{e}") for e in ("fused_moe", "config"))
    weights = [qg.quantize(each, format) for each in (gate_up, down)]
    codes, scales = [each.data for each in weights], [each.scale for each in weights]
    if FORMATS[format]:
        config = configs.fp8_w8a8_moe_quant_config(*scales, block_shape=[128, 128])
    else:
        # Its codes have no sign, and a zero point of 8.
        codes = [each ^ 0x88 for each in codes]
        scales = [each.bfloat16() for each in scales]
        config = configs.int4_w4a16_moe_quant_config(*scales, block_shape=[0, 128])
    return lambda x, index, factors: kernels.fused_experts(
        x, *codes, factors, index, quant_config=config
    )


def make_humming(format: str, gate_up: Tensor, down: Tensor) -> Block:
    """Its own kernel applies SwiGLU, and quantizes the result if need be."""
    layer, forward, tune = (
        importlib.import_module(f"humming.{each}") for each in ("layer", "forward", "tune")
    )
    align = importlib.import_module(f"{VLLM}.moe_align_block_size").moe_align_block_size
    add = importlib.import_module(f"{VLLM}.moe_fused_mul_sum").moe_fused_mul_sum
    activations = FORMATS[format]

    def load(weight: Tensor) -> Any:
        with torch.device("cuda"):
            result = layer.HummingLayer(
                *weight.shape[1:],
                weight_config=dict(HUMMING[format]),
                input_config=activations and dict(HUMMING[activations]),
                num_experts=len(weight),
                torch_dtype=torch.bfloat16,
            )
        result.load_from_unquantized(weight)
        result.transform()
        return result

    first, second = load(gate_up), load(down)
    swiglu = {"activation_type": "binary_split", "activation_impl": "a / (1.0f + __expf(-a)) * b"}

    def run(x: Tensor, index: Tensor, factors: Tensor) -> Tensor:
        rows, routes = index.numel(), {}
        for product, top_k, activation in [(first, index.shape[1], {}), (second, 1, swiglu)]:
            config = product.humming_config
            tuning = tune.get_heuristics_config(config, rows, gemm_type="indexed")
            if (height := tuning["block_shape"][0]) not in routes:
                found = align(index, height, len(down), ignore_invalid_experts=True)
                names = ("sorted_ids", "expert_ids", "num_tokens_padded")
                routes[height] = dict(zip(names, found, strict=False))
            x, scale, _ = forward.may_process_input(config, x, **activation)
            x = product(
                x,
                input_scale=scale,
                top_k=top_k,
                valid_shape_m=rows,
                compute_config={"gemm_type": "indexed"},
                tuning_config=tuning,
                **routes[height],
            )
        return add(x.view(*index.shape, -1), factors)

    return run


CONTENDERS = {"qgemm": make_ours, "vLLM": make_vllm, "Humming": make_humming}


def mix(x: Tensor, index: Tensor, factors: Tensor, gate_up: Tensor, down: Tensor) -> Tensor:
    """Return the block's result in f32."""

    def apply(row: Tensor, experts: Tensor) -> Tensor:
        gate, up = (gate_up[experts].float() @ row.float()).chunk(2, 1)
        return (down[experts].float() @ (torch.nn.functional.silu(gate) * up)[..., None])[..., 0]

    return torch.stack([f @ apply(*token) for f, *token in zip(factors, x, index, strict=True)])


def prepare(contender: str, format: str, sizes: Sizes, all_tokens: list[int]) -> list[Trial]:
    """Return a trial for each number of tokens, whose kernels are compiled."""
    torch.manual_seed(0)
    experts, top_k, hidden, intermediate = sizes
    shapes = (2 * intermediate, hidden), (hidden, intermediate)
    weights = [draw(experts * n, k).view(experts, n, k) * k**-0.5 for n, k in shapes]
    block = CONTENDERS[contender](format, *weights)
    most = (MOST_HUMMING_ERROR if contender == "Humming" else MOST_ERROR)[format]
    if contender != "Humming":
        weights = [qg.dequantize(qg.quantize(each, format), "bf16") for each in weights]

    def make_trial(tokens: int) -> Trial:
        x = draw(tokens, hidden)
        factors, first = torch.rand(tokens, experts, device=x.device).topk(top_k)
        copies = experts // top_k if tokens < experts else 2
        index = [((first + top_k * i) % experts).int() for i in range(copies)]
        rows = slice(None, None, max(tokens // CHECKED_TOKENS, 1))

        def check(found: Tensor) -> None:
            check_norm(found[rows], mix(x[rows], index[-1][rows], factors[rows], *weights), most)

        block(x, index[0], factors)
        return Trial(lambda i: block(x, index[i], factors), copies, check)

    return list(map(make_trial, all_tokens))


def compile_for(contender: str, format: str, sizes: Sizes, all_tokens: list[int]) -> None:
    """Fill the caches."""
    prepare(contender, format, sizes, all_tokens)


def measure(contender: str, format: str, sizes: Sizes, all_tokens: list[int]) -> list[float]:
    """Return the seconds for each number of tokens."""
    return [time_trials([each])[0] for each in prepare(contender, format, sizes, all_tokens)]


def main() -> int:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, nargs="+", default=[1, 16, 128, 1024, 8192])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=[*FORMATS])
    parser.add_argument("--sizes", type=int, nargs=4, default=Sizes(), metavar=Sizes._fields)
    flags, worker = start_worker(parser, timeout=120)
    has_vllm, has_humming = (bool(importlib.util.find_spec(e)) for e in ("vllm", "humming"))
    contenders = [*CONTENDERS][: 1 + has_vllm + (has_vllm and has_humming)]
    problem = Sizes(*flags.sizes), flags.tokens
    compile_ahead(compile_for, [(c, f, *problem) for c in contenders for f in flags.formats])
    print(f"{worker.hardware}; {problem[0]}; microseconds")
    print(f"{'Tokens':24}", *(f"{tokens:8}" for tokens in flags.tokens))
    status = 0
    for format in flags.formats:
        times = {each: worker.run(measure, each, format, *problem) for each in contenders}
        for contender, found in times.items():
            title, ours = f"{format:14}{contender:10}", times["qgemm"]
            if isinstance(found, str):
                print(title, f"FAILED: {found}", flush=True)
                status = 1
                continue
            print(title, *(f"{1e6 * each:8.1f}" for each in found), flush=True)
            if found is not ours and not isinstance(ours, str):
                ratios = [theirs / own for theirs, own in zip(found, ours, strict=True)]
                mean = f"  geometric mean {statistics.geometric_mean(ratios):.2f}x"
                print(f"{'our speed':>24}", *(f"{each:7.2f}x" for each in ratios), mean, flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
