"""`save`, and `load` on what it writes."""

import os
import resource
import signal
import stat
import subprocess
import sys

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import checkpoints
import qgemm as qg

X = np.random.default_rng(0).standard_normal((70, 197), np.float32)


def round_trip(tensor, folder):
    qg.save({"w": tensor}, folder / "saved")
    (loaded,) = qg.load(folder / "saved").values()
    return loaded


def assert_same(found, wanted):
    for name in ("format", "shape", "layout", "origin"):
        assert getattr(found, name) == getattr(wanted, name)
    for name in ("data", "scale", "zero", "global_scale"):
        assert np.array_equal(getattr(found, name), getattr(wanted, name))


@pytest.mark.parametrize(
    ("format", "layout"),
    [
        *[(name, "row_major") for name in ("fp8_128x128", "int8_row", "int4_g128", "ternary")],
        ("fp8_1x128", "m_major"),
        ("nvfp4", "128x4"),
        ("mxfp4", "row_major"),
        (qg.Format.preset("mxfp6_e3m2", packing="word", rule="rceil"), "row_major"),
    ],
    ids=str,
)
def test_the_plain_bytes_come_back(tmp_path, format, layout):
    w = qg.quantize(X, format, scale_layout=layout, target="reference")
    assert_same(round_trip(w, tmp_path), w)
    assert_same(round_trip(qg.prepack(w), tmp_path), w)


@pytest.mark.parametrize(("format", "layout"), [("nvfp4", "128x4"), ("fp8_1x128", "m_major")])
def test_a_stack(tmp_path, format, layout):
    w = qg.quantize(np.stack([X, 3 * X]), format, scale_layout=layout, target="reference")
    assert_same(round_trip(qg.prepack(w), tmp_path), w)


@pytest.mark.parametrize("zero", [8, np.arange(140, dtype=np.uint8).reshape(70, 2) % 16])
def test_zero_points_and_an_origin(tmp_path, zero):
    plain = qg.quantize(X, "int4_g128", target="reference")
    w = qg.QTensor(plain.data, plain.scale, plain.format, shape=X.shape, zero=zero, origin=(0, 5))
    assert_same(round_trip(qg.prepack(w), tmp_path), w)


@pytest.mark.parametrize("family", [checkpoints.awq(), checkpoints.gptq(is_permuted=True)])
def test_another_familys_weights(tmp_path, family):
    tensors, values, config = family
    w = qg.load(checkpoints.write(tmp_path, tensors, config))["l.weight"]
    checkpoints.assert_means(round_trip(w, tmp_path), values)


@pytest.mark.parametrize(
    "array", [X.T[::-1], X.astype(">f4"), np.float32(3), np.zeros((0, 2), bool), X.astype("u1")]
)
def test_arrays_in_any_order(tmp_path, array):
    # The name would be that of quantized data in another program's file.
    qg.save({"é.weight": array}, tmp_path / "saved")
    loaded = qg.load(tmp_path / "saved")["é.weight"]
    assert loaded.shape == array.shape
    assert np.array_equal(loaded, array)


def test_the_file_is_safetensors_with_a_version(tmp_path):
    path = tmp_path / "saved"
    qg.save({"w": qg.quantize(X, "int8_row", target="reference")}, path)
    with safetensors.safe_open(path, "numpy") as file:
        metadata, tensors = file.metadata(), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    assert (metadata["qgemm.version"], sorted(tensors)) == ("1", ["w", "w.scale"])
    for changes, kept, message in [
        ({"qgemm.version": "2"}, tensors, "version 2, but this qgemm reads only 1"),
        ({}, {"w": tensors["w"]}, "w: the tensor w.scale is missing"),
    ]:
        safetensors.numpy.save_file(kept, path, metadata | changes)
        with pytest.raises(qg.Error, match=message):
            qg.load(path)


def test_saving_over_the_mapped_file_keeps_its_mode(tmp_path):
    qg.save({"x": X}, path := tmp_path / "saved")
    (tmp_path / "other").touch()
    assert path.stat().st_mode == (tmp_path / "other").stat().st_mode
    path.chmod(0o640)
    old = qg.load(path)
    qg.save({"x": old["x"][::-1]}, path)
    assert np.array_equal(old["x"], X)
    assert np.array_equal(qg.load(path)["x"], X[::-1])
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_link_is_replaced_and_its_target_untouched(tmp_path):
    qg.save({"x": X}, target := tmp_path / "blob")
    (link := tmp_path / "link").symlink_to(target)
    qg.save({"x": -X}, link)
    assert not link.is_symlink()
    assert np.array_equal(qg.load(link)["x"], -qg.load(target)["x"])


def test_what_could_not_be_loaded_is_not_written(tmp_path):
    w = qg.quantize(X[:1, :2], "int8_row", target="reference")
    with pytest.raises(qg.Error, match="more than the limit of 131072 entries"):
        qg.save(dict.fromkeys(map(str, range(66000)), w), tmp_path / "saved")
    with pytest.raises(qg.Error, match="the limit is 64 MiB"):
        qg.save({"x" * (64 << 20): X}, tmp_path / "saved")
    assert not os.listdir(tmp_path)


def test_int8_codes_that_were_saved_as_bytes_keep_their_values(tmp_path):
    qg.save(
        {"w": qg.QTensor(np.int8([[-56]]), 1.0, "int8_row", zero=2)}, path := tmp_path / "saved"
    )
    path.write_bytes(path.read_bytes().replace(b'"I8"', b'"U8"'))
    assert qg.dequantize(qg.load(path)["w"], target="reference") == -58


def test_a_copy_outlives_the_file(tmp_path):
    w = qg.quantize(X, "int4_g128", target="reference")
    qg.save({"x": X, "w": w}, path := tmp_path / "saved")
    loaded = qg.load(path, copy=True)
    path.write_bytes(bytes(path.stat().st_size))
    assert np.array_equal(loaded["x"], X)
    assert_same(loaded["w"], w)


@pytest.mark.parametrize("action", ["SIG_IGN", "SIG_DFL"], ids=["full", "killed"])
def test_an_interrupted_save_leaves_the_old_file(tmp_path, action):
    qg.save({"x": X}, tmp_path / "saved")
    script = f"""
import numpy, resource, signal, qgemm
signal.signal(signal.SIGXFSZ, signal.{action})
resource.setrlimit({resource.RLIMIT_CORE}, (0, 0))
resource.setrlimit({resource.RLIMIT_FSIZE}, (1 << 20, 1 << 20))
qgemm.save({{"x": numpy.ones(1 << 20)}}, "saved")"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    if action == "SIG_DFL":
        assert result.returncode == -signal.SIGXFSZ
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
        assert len(os.listdir(tmp_path)) == 2, "each save deletes the drafts of dead processes"
        qg.save({"x": X}, tmp_path / "saved")
    else:
        assert b"qgemm.Error: saved cannot be written" in result.stderr
    assert os.listdir(tmp_path) == ["saved"]
    assert np.array_equal(qg.load(tmp_path / "saved")["x"], X)


def test_bad_arguments(tmp_path):
    w, path = qg.quantize(X, "int8_row", target="reference"), tmp_path / "saved"
    for tensors, where, message in [
        (path, {"x": X}, "must map names to tensors"),
        ({"x": [1]}, path, "x: it is of type list"),
        ({"x": X.astype(object)}, path, "x: safetensors has no dtype for object"),
        ({3: X}, path, "a tensor named 3"),
        ({"w": w, "w.scale": X}, path, "both be named w.scale"),
        ({"x": X}, tmp_path, "not a regular file"),
        ({"x": X}, tmp_path / "absent/saved", "No such file"),
    ]:
        with pytest.raises(qg.Error, match=message):
            qg.save(tensors, where)
    assert not os.listdir(tmp_path)
