"""PyTorch versions of what vLLM needs from its CPU extension, which the official wheel lacks.

None of it multiplies by a weight of qgemm's. Each worker imports this, for `Worker`.
"""

import torch
from vllm import _cpu_ops, _custom_ops
from vllm.v1.worker.cpu_worker import CPUWorker

from qgemm._runtime import programs

torch.library.define("_C::init_cpu_memory_env", "(int[] nodes) -> ()")
torch.library.impl("_C::init_cpu_memory_env", "default", lambda nodes: None)


def store(key, value, key_cache, value_cache, slots, *_, **__):
    """A cache is (blocks, heads, block size, head size)."""
    size, kept = key_cache.shape[2], (slots >= 0).nonzero()[:, 0]
    for new, cache in [(key, key_cache), (value, value_cache)]:
        cache[slots[kept] // size, :, slots[kept] % size] = new[kept]


def attend(query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, **options):
    assert options["causal"]
    assert not options["softcap"]
    starts, window, sinks = query_start_loc.tolist(), options["sliding_window"], options["s_aux"]
    for request, length in enumerate(seq_lens.tolist()):
        rows = slice(starts[request], starts[request + 1])
        blocks = options["block_table"][request, : -(-length // key_cache.shape[2])].long()
        keys, values = (
            cache[blocks]
            .transpose(0, 1)
            .flatten(1, 2)[:, :length]
            .float()
            .repeat_interleave(query.shape[1] // cache.shape[1], 0)
            for cache in (key_cache, value_cache)
        )
        scores = query[rows].transpose(0, 1).float() @ keys.mT * scale
        distance = torch.arange(length - scores.shape[1], length)[:, None] - torch.arange(length)
        is_hidden = (distance < 0) | (distance >= (window if window > 0 else length))
        scores = scores.masked_fill(is_hidden, -torch.inf)
        if sinks is not None:
            scores = torch.cat([scores, sinks[:, None, None].expand(*scores.shape[:2], 1)], 2)
        output[rows] = (scores.softmax(2)[..., :length] @ values).transpose(0, 1)


def route(weights, experts, _, logits, renormalize, **__):
    weights[:], experts[:] = logits.float().softmax(1).topk(weights.shape[1])
    if renormalize:
        weights /= weights.sum(1, keepdim=True)


_custom_ops.topk_softmax = route
_cpu_ops.cpu_attn_get_scheduler_metadata = lambda **_: torch.empty(0)
_cpu_ops.cpu_attn_reshape_and_cache = store
_cpu_ops.cpu_attention_with_kv_cache = attend


class Worker(CPUWorker):
    def count_products(self):
        """Return how many products each of qgemm's layers makes."""
        modules = self.get_model().named_modules()
        layers = {name: each.qgemm for name, each in modules if hasattr(each, "qgemm")}
        return {name: len(getattr(each, "parts", [each])) for name, each in layers.items()}

    def load_model(self, **options):
        super().load_model(**options)
        self.compiler = programs.compiler.compile

        def refuse(request):
            raise AssertionError(f"a kernel is compiled after loading:\n{request.source}")

        programs.compiler.compile = refuse

    def allow_compiling(self):
        programs.compiler.compile = self.compiler
