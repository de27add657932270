"""The parallel layers, in two gloo processes on loopback. This file is also each rank's script."""

import copy
import datetime
import os
import subprocess
import sys
from pathlib import Path

import pytest

import qgemm as qg
from manual import read_examples
from models import TOKENS, assert_same_logits, make_model, torch, transformers

qt = pytest.importorskip("qgemm.torch")
split_experts = pytest.importorskip("qgemm.torch._parallel").split_experts


def assert_product(found, x, weight, bias, rows=slice(None)):
    w = qg.dequantize(weight, target="reference").double()[rows]
    exact, size = x.double() @ w.T + bias[rows], x.double().abs() @ w.abs().T + bias[rows].abs()
    assert found.shape == exact.shape
    assert ((found - exact).abs() <= 2**-18 * size).all()


def check_a_shard_that_starts_inside_a_block(rank):
    data = torch.ones(384, 256).to(torch.float8_e4m3fn)
    weight = qg.QTensor(data, torch.tensor([[1.0] * 2, [2] * 2, [4] * 2]), "fp8_128x128")
    wanted = [[256] * 128 + [512] * 64, [512] * 64 + [1024] * 128][rank]
    assert qt.ColumnParallelLinear(weight)(torch.ones(256)).tolist() == wanted


def check_uneven_shards(weight):
    """Rank 1 starts at row 101 and at column 199: inside a block, and inside a byte."""
    x, bias, options = torch.randn(2, 3, 397), torch.randn(201), {"activations": None}
    column = qt.ColumnParallelLinear(weight, bias, gather_output=True, **options)
    row = qt.RowParallelLinear(weight, bias, input_is_parallel=False, **options)
    for layer in (column, row):
        assert_product(layer(x), x, weight, bias)
        assert layer.packed.arrays()[0].untyped_storage().data_ptr() != weight.data.data_ptr()


def check_a_pair(rank):
    up, down = (
        qg.quantize(torch.randn(shape), "fp8_128x128") for shape in [(384, 128), (128, 384)]
    )
    x, zeros = torch.randn(5, 128), torch.zeros(384)
    first = qt.ColumnParallelLinear(up, activations=None)
    second = qt.RowParallelLinear(down, activations=None)
    assert_product(first(x), x, up, zeros, slice(192 * rank, 192 * (rank + 1)))
    whole = qt.ColumnParallelLinear(up, gather_output=True, activations=None)
    assert_product(second(first(x)), whole(x), down, zeros[:128])
    compiled = torch.compile(
        lambda x: (second(first(x)), whole(x)), fullgraph=True, backend="eager"
    )
    assert all(map(torch.equal, compiled(x), (second(first(x)), whole(x))))
    with pytest.raises(qg.Error, match="must end in 192"):
        second(whole(x))


def check_gradients(rank):
    up, down = (
        qt.Linear(qg.quantize(torch.randn(shape), "mxfp4"), torch.randn(shape[0]), activations=None)
        for shape in [(75, 64), (64, 75)]
    )
    x, gradient = torch.randn(5, 64, requires_grad=True), torch.randn(5, 64)

    def differentiate(first, second):
        biases = [layer.requires_grad_().bias for layer in (first, second)]
        return torch.autograd.grad(second(first(x).tanh()), [x, *biases], gradient)

    of_x, of_first, of_second = differentiate(up, down)
    for is_whole in (False, True):
        found = differentiate(
            qt.ColumnParallelLinear(up.weight, up.bias, gather_output=is_whole),
            qt.RowParallelLinear(down.weight, down.bias, input_is_parallel=not is_whole),
        )
        for each, wanted in zip(
            found, [of_x, of_first.tensor_split(2)[rank], of_second], strict=True
        ):
            torch.testing.assert_close(each, wanted, rtol=0, atol=2**-16 * wanted.abs().max())


def assert_split(found, wanted):
    assert type(found.model.layers[-1].self_attn.o_proj) is qt.RowParallelLinear
    assert_same_logits(found, wanted)
    gradients = []
    for model in (found, wanted):
        model(TOKENS, labels=TOKENS).loss.backward()
        gradients.append(model.model.layers[0].input_layernorm.weight.grad)
    torch.testing.assert_close(*gradients, rtol=0, atol=2**-15 * gradients[1].abs().max())
    tokens = [model.generate(TOKENS, max_new_tokens=3) for model in (found, wanted)]
    assert torch.equal(*tokens)


def check_a_tp_plan(folder):
    """Each rank has half a block of o_proj's scales, and layer 0 stays in floating point."""
    load = transformers.AutoModelForCausalLM.from_pretrained
    config = qt.QGemmConfig("int4_g128", activations=None, skip=["layers.0", "lm_head"])
    two = transformers.distributed.DistributedConfig(tp_size=2)
    whole = load(folder / "float", quantization_config=config)
    for split in (
        qt.parallelize(copy.deepcopy(whole)),
        load(folder / "float", quantization_config=config, distributed_config=two),
    ):
        assert_split(split, copy.deepcopy(whole))
    with pytest.raises(qg.Error, match="cannot be saved"):
        split.save_pretrained(folder / "split")
    with pytest.raises(qg.Error, match="already"):
        qt.parallelize(split)
    packed = {"model.layers.*.mlp.up_proj": "packed_colwise"}
    with pytest.raises(qg.Error, match=r"up_proj: the plan splits this Linear as packed_colwise"):
        qt.parallelize(whole, transformers.distributed.DistributedConfig(tp_size=2, tp_plan=packed))
    mixture = load(folder / "saved", distributed_config=two)
    assert mixture.model.layers[0].mlp.experts.down_proj.restore().shape == (2, 128, 32)
    assert_split(mixture, load(folder / "saved"))


def check_uneven_experts_with_biases():
    torch.manual_seed(0)
    gate_up, down = (qg.quantize(torch.randn(3, n, 128), "int4_g128") for n in (256, 64))
    whole = qt.Experts(gate_up, down, torch.randn(3, 256), torch.randn(3, 64), activations=None)
    split_experts(split := copy.deepcopy(whole), None)
    assert split.num_experts == 2 - torch.distributed.get_rank()
    x, weights = (torch.randn(4, n, requires_grad=True) for n in (128, 2))
    index = torch.tensor([[0, 2], [2, 1], [-1, 0], [1, 3]])
    results = [each(x, index, weights) for each in (split, whole)]
    found, wanted = ([y, *torch.autograd.grad(y.square().sum(), (x, weights))] for y in results)
    for ours, theirs in zip(found, wanted, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-5 * theirs.abs().max().item())


def run_rank(rank, folder):
    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/store", datetime.timedelta(minutes=2), world_size=2, rank=rank
    )
    torch.manual_seed(0)
    values = torch.randn(201, 397)
    check_a_shard_that_starts_inside_a_block(rank)
    check_uneven_shards(qg.prepack(qg.quantize(values, "fp8_128x128", target="reference")))
    check_uneven_shards(qg.quantize(values, "nvfp4", scale_layout="128x4", target="reference"))
    int4 = qg.quantize(values, qg.Format("int4", (1, 64)), target="reference")
    packed_zeros = torch.randint(0, 256, (201, 4), dtype=torch.uint8)
    check_uneven_shards(
        qg.QTensor(
            int4.data, int4.scale, int4.format, shape=int4.shape, zero=packed_zeros, origin=(0, 9)
        )
    )
    check_a_pair(rank)
    check_gradients(rank)
    check_a_tp_plan(folder)
    check_uneven_experts_with_biases()
    exec(read_examples("docs/distributed.md"), {})
    torch.distributed.destroy_process_group()


def test_two_ranks(tmp_path):
    settings = {"num_hidden_layers": 2, "attention_bias": True, "tie_word_embeddings": True}
    make_model(**settings).save_pretrained(tmp_path / "float")
    experts = make_model(
        "qwen3_moe", num_experts=4, num_experts_per_tok=2, moe_intermediate_size=32
    )
    qt.convert(experts, "nvfp4", activations=None, progress=False).save_pretrained(
        tmp_path / "saved"
    )
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    commands = [[sys.executable, __file__, str(rank), tmp_path] for rank in range(2)]
    ranks = [subprocess.Popen(command, env=environment) for command in commands]
    assert [rank.wait() for rank in ranks] == [0, 0]


def test_without_a_process_group():
    with pytest.raises(qg.Error, match="init_process_group"):
        qt.RowParallelLinear(qg.quantize(torch.ones(2, 2), "int8_row"))


if __name__ == "__main__":
    run_rank(int(sys.argv[1]), Path(sys.argv[2]))
