"""Times an encoder in PyTorch on one thread, in f32 and converted to other formats.

The models take turns, and each one's least CPU time counts. The similarity is the least cosine
between a token's state and its state in f32.
"""

import argparse
import copy
import math
import time

import torch
import transformers

import qgemm as qg
import qgemm.torch as qt


def main() -> None:
    """Print a line for each format."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=["int8_row"])
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--turns", type=int, default=15)
    flags = parser.parse_args()
    torch.set_num_threads(1)
    qg.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    plain = transformers.AutoModel.from_pretrained(flags.model, dtype=torch.float32).eval()
    models = {"f32": plain}
    models |= {
        name: qt.convert(copy.deepcopy(plain), name, progress=False) for name in flags.formats
    }
    tokens = torch.randint(plain.config.vocab_size, (flags.batch, flags.tokens))
    states = {name: model(tokens).last_hidden_state for name, model in models.items()}
    seconds = dict.fromkeys(models, math.inf)
    for name in [*models] * flags.turns:
        start = time.process_time()
        models[name](tokens)
        seconds[name] = min(seconds[name], time.process_time() - start)
    for name, each in seconds.items():
        similarity = torch.cosine_similarity(states[name], states["f32"], dim=-1).min()
        speed = seconds["f32"] / each
        print(f"{name:12}{1e3 * each:8.1f} ms{speed:6.2f}x, similarity {similarity:.4f}")


if __name__ == "__main__":
    main()
