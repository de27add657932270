"""Recognizes gated MLPs and activations that kernels can fuse, by what they compute."""

import itertools
import operator
from collections.abc import Callable

import torch
import torch.fx

from .._layers import GatedMLP, explain_mismatch
from .._mixture import compile_mixture, find_experts
from .._products import FUNCTIONS, GPT_OSS

_CHILDREN = ("gate_proj", "up_proj", "down_proj", "act_fn")
_WANTED = ("down_proj", (operator.mul, ("act_fn", ("gate_proj", "x")), ("up_proj", "x")))


class _ChildTracer(torch.fx.Tracer):
    def is_leaf_module(self, module: torch.nn.Module, name: str) -> bool:
        return True


def _spell(node: object) -> object:
    if not isinstance(node, torch.fx.Node) or node.kwargs:
        return None
    return "x" if node.op == "placeholder" else (node.target, *map(_spell, node.args))


def is_gated(module: torch.nn.Module) -> bool:
    """Many modules have these children, and also clamp, scale or normalize between them."""
    try:
        nodes = list(_ChildTracer().trace(module).nodes)
    except Exception:
        # What cannot be traced does something else.
        return False
    # The input, four children, the product and the output.
    return len(nodes) == 7 and _spell(nodes[-1]) == ("output", _WANTED)


def _make_probe() -> torch.Tensor:
    """Return numbers of all sizes, at which to compare two functions."""
    ramp = torch.logspace(-3, 5, 257, dtype=torch.float64, device="cpu")
    return torch.cat([-ramp, ramp])


def name_activation(function: torch.nn.Module) -> str | None:
    """`transformers` has several classes for each function, so they are told apart by value."""
    if function.state_dict():
        return None
    x = _make_probe()
    # Not through `__call__`, which would run the user's hooks.
    y = type(function).forward(function, x.clone())
    same = (name for name, known in FUNCTIONS.items() if torch.allclose(y, known(x), 1e-7, 1e-7))
    return next(same, None)


def name_gating(gating: Callable[[torch.Tensor], torch.Tensor]) -> str | None:
    """Return the name that `Experts` has for a function of gate and up, if it has one."""
    g = _make_probe()
    u = g.roll(len(g) // 3)
    clamped = g.clamp(max=7)
    gpt_oss = clamped * torch.sigmoid(1.702 * clamped) * (u.clamp(-7, 7) + 1)
    halves, interleaved = torch.cat([g, u]), torch.stack([g, u], 1).flatten()
    for name, given, wanted in itertools.chain(
        ((name, halves, function(g) * u) for name, function in FUNCTIONS.items()),
        [(GPT_OSS, interleaved, gpt_oss)],
    ):
        if torch.allclose(gating(given[None].clone())[0], wanted, 1e-7, 1e-7):
            return name
    return None


def fuse(module: torch.nn.Module, is_gated: Callable[[torch.nn.Module], bool] = is_gated) -> None:
    """Turn a module into a `GatedMLP` or a `CompiledMixture`, if that does the same."""
    if find_experts(module):
        # A shared expert is traced as what it becomes.
        for child in module.children():
            fuse(child, is_gated)
        compile_mixture(module)
    children = dict(module.named_children())
    if children.keys() != set(_CHILDREN) or isinstance(module, GatedMLP):
        return
    gate, up, down, function = (children[name] for name in _CHILDREN)
    if explain_mismatch(gate, up, down) or not is_gated(module):
        return
    if activation := name_activation(function):
        module.__class__, module.activation, module.act_type = GatedMLP, activation, type(function)
