"""ATen's ops as `jit` traces them. Every tensor with rows is a matrix here."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._jit.indices import MOST_SLOTS, take_columns
from .._jit.library import linear, top_k
from .._jit.trace import count_rows
from .._tracing import functions
from .._tracing.values import Traced
from ._launch import FLOATS

_aten = torch.ops.aten
_CONVERT = torch.ops.prims.convert_element_type.default
#: Their arguments are any bias, the input, and the weights.
_PRODUCTS = (_aten.mm.default, _aten.addmm.default)

#: Each computes in f32, and its result is rounded to the node's dtype.
_ELEMENTWISE: dict[Any, Callable[..., Any]] = {
    _aten.add.Tensor: operator.add,
    _aten.add.Scalar: operator.add,
    _aten.sub.Tensor: operator.sub,
    _aten.mul.Tensor: operator.mul,
    _aten.mul.Scalar: operator.mul,
    _aten.div.Tensor: operator.truediv,
    _aten.div.Scalar: operator.truediv,
    _aten.pow.Tensor_Scalar: operator.pow,
    _aten.neg.default: operator.neg,
    _aten.exp.default: functions.exp,
    _aten.rsqrt.default: functions.rsqrt,
    _aten.sqrt.default: functions.sqrt,
    _aten.sigmoid.default: functions.sigmoid,
    _CONVERT: lambda x, dtype: x,
}
_REDUCTIONS = {_aten.mean.dim: "mean", _aten.sum.dim_IntList: "sum", _aten.amax.default: "amax"}
_VARIANCE = _aten.var_mean.correction
VIEWS = (_aten.view.default, _aten.reshape.default, _aten._unsafe_view.default)


def get_value(node: Any) -> Any:
    """Return the fake tensor, or tensors, that a node gives."""
    return node.meta.get("val") if isinstance(node, Node) else None


def reduces(node: Node) -> bool:
    """Whether it reads whole rows."""
    return node.target in (*_REDUCTIONS, _VARIANCE, _aten.topk.default)


def find_float_weight(node: Node) -> Node | None:
    """Return `w` if the node has ``x @ w.T``, for a matrix that the graph is given or widens."""
    if node.target not in _PRODUCTS:
        return None
    right: Any = node.args[-1]
    is_transposed = right.target is _aten.permute.default and list(right.args[1]) == [1, 0]
    weight: Any = right.args[0] if is_transposed else None
    if weight is not None and weight.target is _CONVERT and weight.args[1] == torch.float32:
        weight = weight.args[0]
    is_float = weight is not None and get_value(weight).dtype in FLOATS
    is_static = is_float and all(type(n) is int for n in get_value(weight).shape)
    return weight if is_static and weight.op in ("placeholder", "get_attr") else None


def list_inputs(node: Node) -> list[Node]:
    """Return the tensors with rows, and the vectors, that an op reads."""
    if node.target in _PRODUCTS:
        return list(node.args[:-1])
    return [node.args[0]] if node.target in VIEWS else node.all_input_nodes


def is_matrix(value: Any, rows: Any) -> bool:
    """Whether a tensor has these rows, and a static number of columns."""
    if not isinstance(value, torch.Tensor) or value.ndim < 2 or type(value.shape[-1]) is not int:
        return False
    return bool(statically_known_true(count_rows(value.shape) == rows))


def _is_operand(value: Any, rows: Any) -> bool:
    if not isinstance(value, torch.Tensor) or value.dtype not in FLOATS:
        return False
    return is_matrix(value, rows) or (value.ndim == 1 and type(value.shape[0]) is int)


def _is_last_axis(node: Node, axes: Any) -> bool:
    axes = list(axes) if isinstance(axes, tuple | list) else [axes]
    return axes in ([-1], [get_value(node.args[0]).ndim - 1])


def _takes_largest(node: Node, rows: Any) -> bool:
    """Whether a gather's columns are those that a top-k has found in a tensor of the same shape."""
    index: Any = node.args[2]
    if index.target is not operator.getitem or index.args[0].target is not _aten.topk.default:
        return False
    values, keys = get_value(node.args[0]), get_value(index.args[0].args[0])
    is_alike = _is_operand(values, rows) and str(values.shape) == str(keys.shape)
    return is_alike and _is_last_axis(node, node.args[1]) and is_traceable(index, rows)


def is_traceable(node: Node, rows: Any) -> bool:
    """Whether `trace` takes a node, in a region whose tensors have that many rows."""
    target, value = node.target, get_value(node)
    if node.op != "call_function" or not node.args or not isinstance(node.args[0], Node):
        return False
    if target is operator.getitem:
        return reduces(node.args[0]) and is_traceable(node.args[0], rows)
    if target in VIEWS:
        source = get_value(node.args[0])
        return is_matrix(value, rows) and is_matrix(source, rows) and value.dtype == source.dtype
    if target is _aten.gather.default:
        return _takes_largest(node, rows)
    if not all(_is_operand(get_value(each), rows) for each in list_inputs(node)):
        return False
    if target is _aten.topk.default:
        _, count, axis, is_largest = (*node.args, *(-1, True)[len(node.args) - 2 :])[:4]
        is_small = type(count) is int and 0 < count <= MOST_SLOTS
        return is_small and is_largest is True and _is_last_axis(node, axis) and not node.kwargs
    if target is _VARIANCE:
        return _is_last_axis(node, node.args[1:2] and node.args[1]) and node.kwargs == _BIASED
    if node.kwargs or not _is_operand(value, rows):
        return False
    if target in _REDUCTIONS:
        return node.args[2:] == (True,) and _is_last_axis(node, node.args[1])
    if target is _aten.pow.Tensor_Scalar:
        return node.args[1] in (2, 0.5, -0.5)
    return (target in _ELEMENTWISE and len(node.args) <= 2) or find_float_weight(node) is not None


_BIASED = {"correction": 0, "keepdim": True}


def trace(node: Node, read: Callable[[Any], Any]) -> Any:
    """Record a node. `read` gives the traced value of another, and any other argument as it is."""
    target, x, value = node.target, read(node.args[0]), get_value(node)
    if target is operator.getitem:
        return x[node.args[1]]
    if target in VIEWS:
        return x
    if target is _aten.topk.default:
        return top_k(x, node.args[1])
    if target is _aten.gather.default:
        return take_columns(x, read(node.args[2]))
    if target in _PRODUCTS:
        *bias, x = map(read, node.args[:-1])
        return linear(x, read(find_float_weight(node)).to(value.dtype), *bias)
    if target is _VARIANCE:
        mean = x.astype("f32").mean(-1, True)
        variance = ((x - mean) ** 2).mean(-1, True)
        return variance.astype(value[0].dtype), mean.astype(value[1].dtype)
    if target in _REDUCTIONS:
        return getattr(x.astype("f32"), _REDUCTIONS[target])(-1, True).astype(value.dtype)
    operands = [
        each.astype("f32") if type(each) is Traced else each for each in map(read, node.args)
    ]
    return _ELEMENTWISE[target](*operands).astype(value.dtype)
