"""Defines `torch.library` ops. One that lacks a derivative says so if it is asked for."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad
from torch.utils._pytree import tree_flatten, tree_unflatten

from .._arrays.torch_ops import REFUSAL, define, refuse_gradient
from .._native import Error

Kernel = Callable[..., torch.Tensor]


class Derivative(NamedTuple):
    """An op's backward pass."""

    #: Takes the op's arguments, and returns a tuple of those that `backward` needs.
    save: Callable[..., tuple[Any, ...]]
    #: Takes the result's gradient, whether each argument needs one, and what was saved. Returns
    #: gradients by the positions of their arguments, in any floating-point dtype.
    backward: Callable[..., dict[int, torch.Tensor]]


class _Differentiable(torch.autograd.Function):
    """Calls an op that has a `Derivative`."""

    @staticmethod
    def forward(op: Any, derivative: Derivative, *arguments: Any) -> torch.Tensor:
        with torch._C._AutoDispatchBelowAutograd():
            return op(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        _, ctx.derivative, *arguments = inputs
        leaves, ctx.structure = tree_flatten(ctx.derivative.save(*arguments))
        # Autograd then notices if one of them, such as a weight, is overwritten in the meantime.
        ctx.save_for_backward(*[each if torch.is_tensor(each) else None for each in leaves])
        ctx.others = [None if torch.is_tensor(each) else each for each in leaves]

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
        leaves = [other if tensor is None else tensor for tensor, other in pairs]
        needs = ctx.needs_input_grad[2:]
        found = ctx.derivative.backward(gradient, needs, *tree_unflatten(leaves, ctx.structure))
        return None, None, *(found[at] if is_needed else None for at, is_needed in enumerate(needs))

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> torch.Tensor:
        raise Error(REFUSAL)


def _list_tensors(arguments: Sequence[Any]) -> Iterator[torch.Tensor]:
    for each in arguments:
        if isinstance(each, list):
            yield from each
        elif isinstance(each, torch.Tensor):
            yield each


def may_differentiate() -> bool:
    """Whether autograd records, in reverse or in forward mode."""
    return bool(torch.is_grad_enabled() or forward_ad._current_level >= 0)


def _is_differentiated(tensor: torch.Tensor) -> bool:
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


def is_differentiated(arguments: Sequence[Any]) -> bool:
    """Whether autograd would record an op on these tensors, or lists of them."""
    return may_differentiate() and any(map(_is_differentiated, _list_tensors(arguments)))


def is_watched(arguments: Sequence[Any]) -> bool:
    """Whether anything in PyTorch but the profiler records or transforms a call of an op."""
    state = torch._C
    return bool(
        state._len_torch_dispatch_stack()
        or state._is_torch_function_mode_enabled()
        or state._are_functorch_transforms_active()
        or state._get_tracing_state()
        or is_differentiated(arguments)
    )


def is_unobserved(x: Any) -> bool:
    """Whether `x` is a plain tensor, and PyTorch would only run an op on it: see `is_watched`."""
    state = torch._C
    return not (
        torch.compiler.is_compiling()
        or type(x) is not torch.Tensor
        or state.is_grad_enabled()
        or forward_ad._current_level >= 0
        or state._len_torch_dispatch_stack()
        or state._is_torch_function_mode_enabled()
        or state._are_functorch_transforms_active()
        or state._is_tracing()
        or state._is_any_autocast_enabled()
        or state._autograd._profiler_enabled()
    )


def _detach(argument: Any) -> Any:
    if isinstance(argument, list):
        return [each.detach() if each.is_floating_point() else each for each in argument]
    return argument.detach() if isinstance(argument, torch.Tensor) else argument


def define_op(fake: Kernel, derivative: Derivative | None = None) -> Callable[[Kernel], Kernel]:
    """Make ``torch.ops.qgemm.<name>`` of a function. `fake` gives a result of the right shape."""

    def check_and_fake(*arguments: Any) -> torch.Tensor:
        # One argument on ``meta`` sends a call here, which must not return an empty real tensor.
        if len(devices := {str(each.device) for each in _list_tensors(arguments)}) > 1:
            raise Error(f"a layer and its input must be on one device, not on {sorted(devices)}")
        # Fake tensors have real devices. In PyTorch 2.11, `is_compiling` is False here.
        if devices != {"meta"}:
            # It imports the ops, which import this module.
            from ._inductor import install_pass

            install_pass()
        return fake(*arguments)

    def wrap(kernel: Kernel) -> Kernel:
        op = define(kernel, check_and_fake)

        def run_autograd(*arguments: Any) -> torch.Tensor:
            if not may_differentiate():
                with torch._C._AutoDispatchBelowAutograd():
                    return op(*arguments)
            tracked = list(filter(_is_differentiated, _list_tensors(arguments)))
            if tracked and derivative:
                return _Differentiable.apply(op, derivative, *arguments)
            arguments = tuple(map(_detach, arguments)) if tracked else arguments
            with torch._C._AutoDispatchBelowAutograd():
                y = op(*arguments)
            return refuse_gradient(y, tracked)

        # For graphs that hold the op itself, as those of `torch.compile` and `torch.export` do.
        torch.library.impl(op.name(), "Autograd", run_autograd)

        def call(*arguments: Any) -> torch.Tensor:
            if torch.compiler.is_compiling():
                return op(*arguments)
            # The dispatcher takes longer than a small product does.
            is_plain = type(arguments[0]) is torch.Tensor and not is_watched(arguments)
            if is_plain and not torch._C._autograd._profiler_enabled():
                try:
                    return kernel(*arguments)
                except Error:
                    # Kernels take only plain memory. PyTorch handles the rest, or raises again.
                    pass
            return run_autograd(*arguments)

        return call

    return wrap


def follow_autocast(x: torch.Tensor) -> torch.Tensor:
    """Return an input in the dtype to which `torch.nn.Linear` would cast it."""
    if not torch._C._is_any_autocast_enabled() or x.dtype == torch.float64 or x.is_meta:
        return x
    is_cast = torch.is_autocast_enabled(x.device.type) and x.is_floating_point()
    return x.to(torch.get_autocast_dtype(x.device.type)) if is_cast else x
