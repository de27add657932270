"""GGUF's types, against the `gguf` package's decoder."""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest

import qgemm as qg
from oracle import assert_product, assert_same_floats, gaussian

gguf = pytest.importorskip("gguf")

#: Where each type's block has its f16 numbers.
HALVES = {
    "Q4_0": [0],
    "Q4_1": [0, 2],
    "Q5_0": [0],
    "Q5_1": [0, 2],
    "Q8_0": [0],
    "Q2_K": [80, 82],
    "Q3_K": [108],
    "Q4_K": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
    "IQ4_NL": [0],
    "IQ4_XS": [0],
    "TQ1_0": [52],
}
NEW = [name for name in HALVES if name not in ("Q4_0", "Q8_0", "TQ1_0")]
BLOCKS = qg.Format("int8", (1, 32))


@pytest.fixture
def load(write_gguf):
    """Takes a type and a shape, and gives random blocks, their values, and their size."""

    def load(name, shape):
        kind, random = gguf.GGMLQuantizationType[name], np.random.default_rng(0)
        block, size = gguf.GGML_QUANT_SIZES[kind]
        stored = random.integers(0, 256, (*shape[:-1], shape[-1] // block, size), np.uint8)
        for byte in HALVES[name]:
            halves = random.standard_normal((*stored.shape[:-1], 1)) / 64
            stored[..., byte : byte + 2] = halves.astype(np.float16).view(np.uint8)
        stored = stored.reshape(*shape[:-1], -1)
        tensor = qg.load(write_gguf({"w": (stored, kind)}), copy=True)["w"]
        return tensor, gguf.dequantize(stored, kind), stored.nbytes

    return load


def move(machine, tensor):
    from qgemm._qtensor.transfer import move_to_torch

    return move_to_torch(tensor, "cuda") if machine.is_gpu else tensor


@pytest.mark.parametrize("name", HALVES)
def test_values_equal_the_packages_to_the_bit(compiling_machine, load, name):
    machine = compiling_machine
    w, values, size = load(name, (64, 512))
    assert_same_floats(qg.dequantize(w, target="reference"), values)
    packed = machine.prepack(move(machine, w))
    assert_same_floats(machine.dequantize(packed), values)
    # Its codes are widened to 2 bits.
    assert packed.nbytes <= size * (1.23 if name == "TQ1_0" else 1.05)


@pytest.mark.parametrize("name", NEW)
def test_products_with_bytes(compiling_machine, load, name):
    machine = compiling_machine
    w, values, _ = load(name, (70, 768))
    packed = machine.prepack(move(machine, w))
    for rows in (1, 7, 100):
        a = machine.quantize(gaussian(rows, 768), qg.Format("int8", w.format.block))
        assert_product(machine.matmul(a, packed), machine.dequantize(a), values, machine.is_gpu)


@pytest.mark.parametrize(
    ("name", "block", "is_packed"), [("Q4_K", 32, 1), ("Q2_K", 64, 1), ("Q3_K", 256, 0)]
)
def test_other_blocks_of_activations(cpu, load, name, block, is_packed):
    w, values, _ = load(name, (64, 512))
    for rows in (3, 40):
        a = cpu.quantize(gaussian(rows, 512), qg.Format("int8", (1, block)))
        found = cpu.matmul(a, cpu.prepack(w) if is_packed else w)
        assert_product(found, cpu.dequantize(a), values)


@pytest.mark.parametrize(("name", "target"), [("Q4_K", "sm_90a"), ("Q3_K", "sm_80")])
def test_a_gpus_schedule(load, name, target):
    w, values, _ = load(name, (64, 512))
    w = qg.prepack(w, target=f"emulate:{target}")
    a = gaussian(20, 512, dtype=ml_dtypes.bfloat16)
    assert_product(qg.matmul(a, w, target=f"emulate:{target}"), a, values)


@pytest.mark.parametrize(("name", "is_packed"), [("Q3_K", 1), ("Q5_K", 0), ("IQ4_XS", 1)])
def test_products_with_floats(main_machine, load, name, is_packed):
    machine = main_machine
    w, values, _ = load(name, (64, 512))
    w = machine.prepack(move(machine, w)) if is_packed else move(machine, w)
    for rows in (1, 30):
        a = gaussian(rows, 512)
        assert_product(machine.matmul(a, w), a, values, machine.is_gpu)


@pytest.mark.parametrize("name", ["Q5_0", "Q6_K"])
def test_the_largest_codes_do_not_saturate(cpu, write_gguf, name):
    kind = gguf.GGMLQuantizationType[name]
    block, size = gguf.GGML_QUANT_SIZES[kind]
    stored = np.full((32, 256 // block, size), 255, np.uint8)
    stored[..., HALVES[name][0] :][..., :2] = np.array([1], np.float16).view(np.uint8)
    w = qg.load(write_gguf({"w": (stored.reshape(32, -1), kind)}))["w"]
    a = qg.QTensor(
        np.full((3, 256), -128, np.int8),
        np.ones((3, 256 // block), np.float32),
        qg.Format("int8", (1, block)),
    )
    wanted = np.full((3, 32), -128 * gguf.dequantize(stored.reshape(32, -1), kind)[0].sum())
    for weights in (w, cpu.prepack(w)):
        assert np.array_equal(cpu.matmul(a, weights), wanted)


def test_a_stack_of_experts(load):
    w, values, _ = load("Q5_K", (3, 40, 256))
    x, offsets = gaussian(9, 256), np.array([2, 2, 9], np.int32)
    a = qg.dequantize(qg.quantize(x, BLOCKS))
    found = qg.grouped_matmul(x, qg.prepack(w), offsets=offsets, quantize=BLOCKS)
    assert_product(found[:2], a[:2], values[0])
    assert_product(found[2:], a[2:], values[2])
    first, second = qg.grouped_matmul([x, x[:1]], [w[1], w[2]])
    assert_product(first, x, values[1])
    assert_product(second, x[:1], values[2])


@pytest.mark.parametrize("name", ["Q2_K", "Q5_K", "IQ4_NL"])
def test_prepacked_weights_show_and_keep_their_parts(tmp_path, load, name):
    w, values, _ = load(name, (64, 512))
    packed = qg.prepack(w)
    for part in ("scale", "high_bits", "minimum", "sub_scale", "sub_minimum"):
        assert np.array_equal(getattr(packed, part), getattr(w, part))
    qg.save({"w": packed}, tmp_path / "w.safetensors")
    saved = qg.load(tmp_path / "w.safetensors")["w"]
    assert saved.format == name.lower()
    for each in (saved, pickle.loads(pickle.dumps(packed)), copy.deepcopy(w)):
        assert_same_floats(qg.dequantize(each, target="reference"), values)


def test_parts_are_checked(load):
    w, _, _ = load("Q5_1", (4, 64))
    parts = {"high_bits": w.high_bits, "minimum": w.minimum}
    for change, message in [
        ({"minimum": None}, "q5_1 needs minimum"),
        ({"sub_scale": w.high_bits}, "q5_1 has no sub_scale"),
        ({"high_bits": w.data}, r"has shape \(4, 32\), but q5_1 needs uint8 and \(4, 8\)"),
        ({"zero": 3}, "q5_1 takes no zero"),
    ]:
        with pytest.raises(qg.Error, match=message):
            qg.QTensor(w.data, w.scale, "q5_1", **parts | change)
