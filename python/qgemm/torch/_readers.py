"""Finds, in the source of a module's `forward`, the children that are all that reads a value.

    h = self.input_layernorm(h)
    h, _ = self.self_attn(hidden_states=h)

Here nothing but ``self_attn`` can see the norm's result, or change it.
"""

import ast
import functools
import inspect
import textwrap
import types
from collections.abc import Sequence

#: A child's name, and the position or the keyword of the argument.
Reader = tuple[str, int | str]

_METADATA = ("shape", "size", "dtype", "device", "ndim", "dim")
_SIMPLE = (ast.Assign, ast.AnnAssign, ast.Expr, ast.Return)
_LOCAL_TARGETS = (ast.Name, ast.Tuple, ast.List, ast.Starred)
#: Their decorators of a `forward` pass tensors on as they are. Another may do anything.
_TRUSTED_DECORATORS = ("transformers", "kernels")
_SCOPES = (ast.Lambda, ast.FunctionDef, ast.ClassDef, ast.Global, ast.Nonlocal)


def _parse(code: types.CodeType) -> ast.FunctionDef | None:
    """Return a method whose variables no other code can reach, and whose ``self`` stays."""
    if code.co_varnames[:1] != ("self",) or {"locals", "vars", "eval"} & {*code.co_names}:
        return None
    try:
        function = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
    except (OSError, SyntaxError, IndexError):
        return None
    if not isinstance(function, ast.FunctionDef) or function.name != code.co_name:
        return None
    for node in (node for statement in function.body for node in ast.walk(statement)):
        is_write = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        if isinstance(node, _SCOPES) or (is_write and not isinstance(node, _LOCAL_TARGETS)):
            return None
        if is_write and _is_name(node, "self"):
            return None
    return function


def _is_name(node: object, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def _name_child(node: object) -> str | None:
    """Return NAME for a call of ``self.NAME``."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.attr if _is_name(node.func.value, "self") else None
    return None


def _list_arguments(node: ast.AST) -> list[tuple[ast.AST, Reader]]:
    """If a node calls a child, return its arguments."""
    if not (child := _name_child(node)) or not isinstance(node, ast.Call):
        return []
    named: list[tuple[ast.AST, Reader]] = [
        (k.value, (child, k.arg)) for k in node.keywords if k.arg
    ]
    if any(isinstance(each, ast.Starred) for each in node.args):
        return named
    return [*((each, (child, at)) for at, each in enumerate(node.args)), *named]


def _follow(variable: str, statements: Sequence[ast.stmt]) -> tuple[Reader, ...]:
    """Return the readers of a variable in the last statements of a function, if that is all."""
    readers: list[Reader] = []
    for statement in statements:
        nodes = list(ast.walk(statement))
        uses = {node for node in nodes if _is_name(node, variable)}
        uses -= {n.value for n in nodes if isinstance(n, ast.Attribute) and n.attr in _METADATA}
        if not isinstance(statement, _SIMPLE) and uses:
            return ()
        for argument, reader in (each for node in nodes for each in _list_arguments(node)):
            if argument in uses:
                uses.remove(argument)
                readers.append(reader)
        if any(not isinstance(getattr(node, "ctx", None), ast.Store) for node in uses):
            return ()
        if uses:
            break
    return tuple(readers)


@functools.cache
def find_readers_of_results(code: types.CodeType) -> dict[str, tuple[Reader, ...]]:
    """Return, for children that a `forward` calls once, the children that read their result."""
    if (function := _parse(code)) is None:
        return {}
    nodes = list(ast.walk(function))
    found: dict[str | None, tuple[Reader, ...]] = {}
    for argument, reader in (each for node in nodes for each in _list_arguments(node)):
        found[_name_child(argument)] = (reader,)
    for at, statement in enumerate(function.body):
        if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
            (target,) = statement.targets
            if isinstance(target, ast.Name):
                found[_name_child(statement.value)] = _follow(target.id, function.body[at + 1 :])
    calls = [_name_child(node) for node in nodes]
    return {name: each for name, each in found.items() if name and each and calls.count(name) == 1}


def _find_package(function: object) -> str:
    return str(getattr(function, "__globals__", {}).get("__name__")).partition(".")[0]


@functools.cache
def find_readers_of_argument(forward: object, argument: int | str) -> tuple[Reader, ...]:
    """Return the children that read an argument of a `forward`, if nothing else does."""
    while hasattr(forward, "__wrapped__") and _find_package(forward) in _TRUSTED_DECORATORS:
        forward = forward.__wrapped__
    if not isinstance(forward, types.FunctionType) or not (function := _parse(forward.__code__)):
        return ()
    names = [each.arg for each in function.args.args[1:]]
    if isinstance(argument, int):
        return _follow(names[argument], function.body) if argument < len(names) else ()
    names += [each.arg for each in function.args.kwonlyargs]
    return _follow(argument, function.body) if argument in names else ()
