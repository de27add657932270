"""Random chains of moves around the steps of dequantizing. Raised or not, the result is JAX's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from frontends import assert_close, call, run

UNPACKINGS = [
    lambda w: jnp.stack([w & 15, w >> 4], -1),
    lambda w: jnp.stack([w >> 4, w & 15], 0),
    lambda w: jnp.concatenate([w >> 4, w & 15], 0),
    lambda w: jnp.stack([w % 16, w // 16], 1),
    lambda w: (w[:, :8, None] >> jnp.array([6, 4, 2, 0], jnp.uint8)) & 3,
    lambda w: jnp.stack([w & 15, w >> 3], -1),
    lambda w: jnp.concatenate([w, w * 3], 1),
]


def shuffle(random, tensor):
    """The same elements in a random shape, of which two axes may have changed places."""
    cuts = np.sort(random.integers(0, int(np.log2(tensor.size)) + 1, random.integers(1, 4)))
    tensor = tensor.reshape(2 ** np.diff([0, *cuts, int(np.log2(tensor.size))]))
    return jnp.swapaxes(tensor, *random.integers(0, tensor.ndim, 2))


@pytest.mark.parametrize("seed", range(80))
def test_gives_what_jax_gives(seed, tmp_path):
    def function(x, w, s):
        random = np.random.default_rng(seed)
        codes = shuffle(random, UNPACKINGS[seed % len(UNPACKINGS)](w)).reshape(16, 32)
        rows, columns = 2 ** random.integers(0, 4), 2 ** random.integers(1, 6)
        scales = s[: 16 // rows, : 32 // columns].repeat(rows, 0).repeat(columns, 1)
        weights = (codes.astype(jnp.float32) - 3) * scales
        if random.random() < 0.3:
            weights = shuffle(random, weights).reshape(16, 32)
        first, start = random.choice([0, 0, 3, 8], 2)
        weights = weights[first : random.choice([9, 12, 16]), start : random.choice([20, 24, 32])]
        y = x[..., : weights.shape[1]] @ weights.T
        return (
            y.reshape(2, 3, -1) * s[:3, :1] if random.random() < 0.5 else y * s[0, : len(weights)]
        )

    random = np.random.default_rng(seed)
    arguments = [
        random.standard_normal((3, 2, 32), np.float32),
        random.integers(0, 256, (16, 16), np.uint8),
        random.random((16, 16), np.float32),
    ]
    ir = tmp_path / "model.mlir"
    text = jax.jit(function).lower(*arguments).as_text()
    call("iree-opt", "--iree-stablehlo-input-transformation-pipeline", "-o", ir, text=text)
    raised = call("qgemm-opt", ir, "--qgemm-raise")
    assert "qgemm.matmul" in raised.stdout or "not raised, because" in raised.stderr
    found, _ = run(ir, arguments, target="reference" if seed % 3 else "cpu")
    assert_close(found, np.asarray(jax.jit(function)(*arguments)))
