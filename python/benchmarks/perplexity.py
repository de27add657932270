"""Measures what quantizing costs a language model, beside GGUF files of the same model.

Only weights are rounded. Perplexity is over windows of 512 tokens of the language reference that
comes with Python. Bits are those of the decoder's matrices in memory, or in the GGUF file.
"""

import argparse
import math
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import gguf
import torch
import transformers

import qgemm as qg
import qgemm.torch as qt

_WINDOW = 512
_Q4_0 = qg.Format("int4", (1, 32), "f16")
#: Each format, and whether it is searched.
_CASES: dict[str, tuple[Any, bool]] = {
    "int4_g128, not searched": ("int4_g128", False),
    "int4_g128": ("int4_g128", True),
    "int4 in blocks of 32, not searched": (_Q4_0, False),
    "int4 in blocks of 32": (_Q4_0, True),
    **{name: (name, True) for name in ("mxfp4", "nvfp4", "iq4_nl", "q4_k", "q5_0", "q5_k")},
    "q5_0, and q6_k for v_proj": ({"*": "q5_0", "v_proj": "q6_k"}, True),
}


def measure(model: Any, tokens: Any) -> float:
    """Return the perplexity."""
    windows = tokens.reshape(-1, 1, _WINDOW)
    with torch.no_grad():
        losses = [model(each, labels=each).loss.item() for each in windows]
    return math.exp(sum(losses) / len(losses))


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--gguf", type=Path, nargs="+", default=[], help="files of that model")
    parser.add_argument("--windows", type=int, default=2)
    flags = parser.parse_args()
    text = transformers.AutoTokenizer.from_pretrained(flags.model)(topics["types"])
    tokens = torch.tensor(text.input_ids[: flags.windows * _WINDOW])

    def load() -> Any:
        return transformers.AutoModelForCausalLM.from_pretrained(flags.model, dtype=torch.float32)

    exact = measure(model := load(), tokens)
    count = sum(each.numel() for each in model.model.layers.parameters() if each.ndim == 2)
    print(f"{'f32':40} 32.00 bits {exact:7.3f}")

    def show(name: str, size: int, model: Any) -> None:
        found = measure(model, tokens)
        print(f"{name:40} {8 * size / count:5.2f} bits {found:7.3f} {found / exact - 1:+.1%}")

    for file in flags.gguf:
        tensors = [each for each in gguf.GGUFReader(file).tensors if each.name.startswith("blk.")]
        size = sum(each.n_bytes for each in tensors if len(each.shape) == 2)
        show(file.name, size, qt.from_pretrained(file, activations=None, progress=False))
    for name, (format, search) in _CASES.items():
        # Such files have an output layer of 8 bits too.
        formats = (format if isinstance(format, dict) else {"*": format}) | {"lm_head": "int8_row"}
        model = qt.convert(load(), formats, activations=None, search=search, progress=False)
        layers = [each for each in model.model.modules() if isinstance(each, qt.Linear)]
        show(name, sum(each.packed.restore().nbytes for each in layers), model)


if __name__ == "__main__":
    main()
