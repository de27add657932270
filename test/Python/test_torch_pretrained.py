"""Loading and saving through `transformers`."""

import json
import os
import resource
import shutil

import pytest

import checkpoints
import qgemm as qg
from models import TOKENS, assert_same_logits, make_model, torch, transformers

qt = pytest.importorskip("qgemm.torch")
architectures = pytest.importorskip("architectures")
AUTO = transformers.AutoModelForCausalLM

#: Each has a trait that the others lack.
SAMPLE = [
    *("llama", "gpt2", "falcon", "mamba", "mamba2", "jamba", "deepseek_v32", "rwkv", "zamba2"),
    *("qwen3_moe", "gpt_oss", "llama4_text", "nemotron_h", "ergo", "got_ocr2", "bert"),
]


@pytest.mark.filterwarnings("ignore:qgemm")
@pytest.mark.parametrize("name", [*(f"causal:{n}" for n in SAMPLE), "seq2seq:t5", "seq2seq:bart"])
def test_an_architecture(name):
    if name not in architectures.ALL:
        pytest.skip("this version of transformers lacks it")
    architectures.check(name)


def assert_same_bits(found, wanted):
    tokens = TOKENS.to(wanted.device)
    assert torch.equal(found(tokens).logits, wanted(tokens).logits)


@pytest.mark.parametrize("activations", ["auto", None, qg.Format("int8", (1, 64))], ids=str)
def test_quantized_while_loading_and_saved_in_shards(tmp_path, device, activations):
    make_model(tie_word_embeddings=True).bfloat16().save_pretrained(tmp_path / "float")
    config = qt.QGemmConfig("int4_g128", activations=activations, skip=["o_proj", "lm_head"])
    model = AUTO.from_pretrained(tmp_path / "float", quantization_config=config, device_map=device)
    attention = model.model.layers[0].self_attn
    assert (type(attention.q_proj), type(attention.o_proj)) == (qt.Linear, torch.nn.Linear)
    assert attention.q_proj.weight.device.type == device

    model.save_pretrained(saved := tmp_path / "saved", max_shard_size="20KB")
    again = AUTO.from_pretrained(saved, device_map=device)
    assert again.config.quantization_config == config
    assert again.lm_head.weight is again.model.embed_tokens.weight
    assert_same_bits(again, model)
    assert_same_bits(qt.from_pretrained(saved, device=device, progress=False), model)
    base = transformers.AutoModel.from_pretrained(saved)
    assert base.layers[0].mlp.up_proj.weight.format == "int4_g128"
    stored = qg.load(saved, device=device)["model.layers.0.self_attn.q_proj.weight"]
    assert torch.equal(qg.dequantize(stored), qg.dequantize(attention.q_proj.weight))


def test_a_converted_model_saves_itself_and_never_loads_as_garbage(tmp_path):
    original = make_model()
    model = qt.convert(type(original)(original.config), "fp8_row", activations="fp8_row")
    model.save_pretrained(tmp_path)
    assert not hasattr(original.config, "quantization_config")
    assert_same_bits(AUTO.from_pretrained(tmp_path), model.eval())

    # What `transformers` does in a process that has not imported qgemm.
    settings = json.loads((tmp_path / "config.json").read_text())
    settings["quantization_config"]["quant_method"] = "unregistered"
    (tmp_path / "config.json").write_text(json.dumps(settings))
    with pytest.raises(RuntimeError, match="ignore_mismatched_sizes"):
        AUTO.from_pretrained(tmp_path)


def test_another_familys_codes_are_not_taken_for_floats(tmp_path):
    make_model().save_pretrained(tmp_path)
    tensors, name = qg.load(tmp_path, copy=True), "model.layers.0.mlp.up_proj.weight"
    weight = qg.quantize(tensors[name], "fp8_tensor")
    checkpoints.write(tmp_path, tensors | {name: weight.data, f"{name}_scale": weight.scale})
    with pytest.raises(qg.Error, match=r"quantized already, so load it with qgemm\.torch"):
        AUTO.from_pretrained(tmp_path, quantization_config=qt.QGemmConfig("int4_g128"))


def test_bad_options(tmp_path):
    make_model().save_pretrained(tmp_path)
    for config, options, message in [
        (qt.QGemmConfig(), {}, "needs a format"),
        (qt.QGemmConfig("nvfp4", skip="lm_haed"), {}, "'lm_haed', which matches no module"),
        (qt.QGemmConfig("nvfp4"), {"dtype": torch.float64}, "the model's dtype is float64"),
        (qt.QGemmConfig("nvfp4"), {"device_map": {"model": "cpu", "lm_head": "disk"}}, "offloads"),
    ]:
        with pytest.raises(qg.Error, match=message):
            AUTO.from_pretrained(tmp_path, quantization_config=config, **options)


def test_a_model_owns_its_weights(tmp_path):
    make_model(attention_bias=True).save_pretrained(tmp_path / "float")
    config = qt.QGemmConfig("fp8_row")
    models = [AUTO.from_pretrained(tmp_path / "float", quantization_config=config)]
    models[0].save_pretrained(saved := tmp_path / "saved")
    models += [AUTO.from_pretrained(saved), qt.from_pretrained(saved, progress=False)]
    models.append(qt.convert(make_model(attention_bias=True), checkpoint=saved, progress=False))
    models.append(qt.convert(AUTO.from_pretrained(tmp_path / "float"), "fp8_row", progress=False))
    wanted = models[0](TOKENS).logits
    for path in tmp_path.glob("*/model.safetensors"):
        path.write_bytes(bytes(path.stat().st_size))
    for model in models:
        assert torch.equal(model(TOKENS).logits, wanted)


@pytest.fixture
def converted():
    return qt.convert(make_model(), "int8_row", progress=False)


def read_all(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("save", [qt.save_pretrained, lambda m, f: m.save_pretrained(f)])
def test_saving_replaces_links_and_an_earlier_model(tmp_path, converted, save):
    make_model().save_pretrained(blobs := tmp_path / "blobs", max_shard_size="100KB")
    for name in ("model.safetensors", "quantize_config.json", "tokenizer.json"):
        (blobs / name).write_text("{}")
    before = read_all(blobs)
    shutil.copytree(blobs, folder := tmp_path / "snapshot", copy_function=os.symlink)
    save(converted, folder)
    assert read_all(blobs) == before
    names = {path.name: path.is_symlink() for path in folder.iterdir()}
    new = ("config.json", "generation_config.json", "model.safetensors")
    assert names == dict.fromkeys(new, False) | {"tokenizer.json": True}
    assert_same_bits(AUTO.from_pretrained(folder), converted)


@pytest.mark.parametrize("failing", range(6))
def test_a_save_that_fails_at_any_rename_changes_nothing(tmp_path, converted, monkeypatch, failing):
    make_model().save_pretrained(tmp_path)
    before, rename, count = read_all(tmp_path), type(tmp_path).rename, iter(range(-1, 99))

    def fail_once(path, target):
        if next(count) == failing:
            raise OSError("the disk is gone")
        return rename(path, target)

    monkeypatch.setattr(type(tmp_path), "rename", fail_once)
    with pytest.raises(qg.Error, match="cannot be written: the disk is gone"):
        converted.save_pretrained(tmp_path)
    assert (read_all(tmp_path), len(os.listdir(tmp_path))) == (before, len(before))


def test_a_full_disk_leaves_the_old_model(tmp_path, converted):
    make_model().save_pretrained(tmp_path)
    before, limits = read_all(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, limits[1]))
    try:
        with pytest.raises(qg.Error, match="cannot be written"):
            qt.save_pretrained(converted, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (read_all(tmp_path), len(os.listdir(tmp_path))) == (before, len(before))


def make_t5():
    torch.manual_seed(0)
    sizes = {"d_model": 64, "d_ff": 128, "d_kv": 32, "num_layers": 1, "num_heads": 2}
    return transformers.T5ForConditionalGeneration(transformers.T5Config(vocab_size=128, **sizes))


@torch.no_grad()
def run_t5(model):
    return model.eval()(TOKENS, decoder_input_ids=TOKENS).logits


def load_t5_each_way(folder, dtype):
    kind, options = transformers.T5ForConditionalGeneration, {"activations": None}
    config = qt.QGemmConfig("int8_row", **options)
    yield kind.from_pretrained(folder, dtype=dtype, quantization_config=config)
    options["progress"] = False
    yield qt.from_pretrained(folder, "int8_row", dtype=dtype, **options)
    yield qt.convert(kind.from_pretrained(folder, dtype=dtype), "int8_row", **options)
    yield qt.convert(make_t5().to(dtype), "int8_row", checkpoint=folder, **options)


def test_t5_keeps_wo_in_f32(tmp_path):
    model = make_t5()
    for name, weight in model.named_parameters():
        # Its results pass the range of f16, as those of real T5 models do.
        weight.data *= 1e5 if name.endswith("wo.weight") else 1
    model.save_pretrained(tmp_path)
    wanted = run_t5(model)
    for found in load_t5_each_way(tmp_path, torch.float16):
        feed_forward = found.encoder.block[0].layer[1].DenseReluDense
        assert (type(feed_forward.wi), feed_forward.wo.weight.dtype) == (qt.Linear, torch.float32)
        assert (run_t5(found) - wanted).norm() < 0.03 * wanted.norm()


def test_t5_keeps_a_head_of_its_own(tmp_path):
    model = make_t5()
    model.lm_head.weight = torch.nn.Parameter(torch.randn(128, 64))
    model.save_pretrained(tmp_path)
    for found in load_t5_each_way(tmp_path, torch.float32):
        assert torch.equal(found.lm_head.weight, model.lm_head.weight)
        assert torch.equal(found.shared.weight, model.shared.weight)


def test_mobilebert_reads_its_childs_weight(tmp_path):
    config = architectures.make_config("mobilebert")
    config.embedding_size = 64
    model = transformers.MobileBertForMaskedLM(config).eval()
    wanted = type(model)(config).eval()
    wanted.load_state_dict(model.state_dict())
    qt.convert(model, architectures.FORMAT, activations=None, progress=False)
    architectures.round_like(wanted, model)
    assert_same_logits(model, wanted)
