from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, type_check_only

from ._arrays.devices import Device
from ._runtime.programs import Program

VERSION: str

# From include/qgemm/Support/Limits.h.
MAX_FILE_ENTRIES: int
MAX_FUNCTION_OPS: int
MAX_GROUPS: int
MAX_HEADER_BYTES: int
MAX_PROBLEMS: int
MAX_SIZE: int
MAX_STORED_RANK: int

class Error(ValueError): ...

# Opaque: where an array's elements are. It keeps the array alive.
@type_check_only
class View: ...

# Opaque: a compiled function.
@type_check_only
class Function: ...

# Calls a function. Each argument is a view that is usable, or an array, which is copied if it has
# to be. Only ranks, sizes and element widths are checked, and not the arrays' device. It returns
# the one result, in `out` if that is given, or else a tuple of results. With the shape `like`,
# a matrix may be given with any leading axes, and the results have those of `like`.
@type_check_only
class Launcher(Protocol):
    def __call__(
        self, arguments: tuple[Any, ...], out: Any = None, like: tuple[int, ...] = ..., /
    ) -> Any: ...

# The name, the element type in IR, and whether `qgemm.pack` wrote it.
_Slots: TypeAlias = tuple[tuple[str, str, bool], ...]

# Gives the function, its arguments, its results, the warnings, and whether it runs on a GPU.
def compile(
    source: str | bytes, entry: str, target: str, schedule: str, device: int, /
) -> tuple[Function, _Slots, _Slots, tuple[str, ...], bool]: ...

# Gives its kernels, as `qgemm-run --explain` prints them.
def explain(function: Function, /) -> str: ...

_Shapes: TypeAlias = tuple[tuple[int, ...], ...]

# Calls `work`, and gives each program that it ran in this thread, with the arguments' shapes.
def record_calls(work: Callable[[], object], /) -> list[tuple[Program, _Shapes]]: ...

# Gives the path of the tuning file, or "" if there was no product to tune.
def tune(
    source: str | bytes,
    entry: str,
    target: str,
    schedule: str,
    device: int,
    shapes: _Shapes,
    show: Callable[[str], None],
    /,
) -> str: ...

# Makes every launcher of `old` call `new`, which must have the same signature.
def replace(old: Function, new: Function, /) -> None: ...

# The launcher keeps the program alive.
def make_launcher(
    program: Program,
    device: Device,
    result_dtypes: tuple[Any, ...],
    byte_dtype: Any,
    is_aligned: tuple[bool, ...],
    /,
) -> Launcher: ...
def measure_workspace(launcher: Launcher, arguments: tuple[Any, ...], /) -> int: ...

# Keeps a launcher for later calls whose key has the same items, by identity, and whose arrays have
# the same dtypes. The items must be immutable. It does nothing unless the arrays are NumPy's.
def remember_call(key: tuple[Any, ...], first: Any, out: Any, launcher: Launcher, /) -> None: ...

# Gives `launcher((first, *rest), out)`, or None if no launcher is remembered.
def repeat_call(key: tuple[Any, ...], first: Any, out: Any, rest: tuple[View, ...], /) -> Any: ...
def forget_calls() -> None: ...

# Gives the results' shapes, and the bytes of a workspace that need not be aligned.
def query_shapes(function: Function, shapes: _Shapes, /) -> tuple[_Shapes, int]: ...

# Gives the capsule of a handler for XLA's FFI, which calls the functions registered below.
def get_xla_handler(is_for_gpu: bool, /) -> Any: ...
def register_for_xla(function: Function, key: int, gpu: int, /) -> None: ...

# Gives the layout, the encoding, the constant zero point and the storage's shape.
def find_packed_storage(
    target: str, device: int, element: str, encoding: str, rows: int, columns: int, /
) -> tuple[str, str, int, tuple[int, int]] | None: ...

# Bytes that change with the dtype, shape, address, strides or `requires_grad` of a PyTorch tensor.
# None for tensors, or a version of PyTorch, that have no quick way to tell.
def fingerprint_tensors(tensors: list[Any], /) -> bytes | None: ...
def view_numpy(array: Any, /) -> View: ...
def view_torch(tensor: Any, /) -> View: ...
def view_dlpack(capsule: Any, /) -> View: ...
def view_address(
    owner: object,
    address: int,
    element_bytes: int,
    shape: tuple[int, ...],
    byte_strides: tuple[int, ...],
    /,
) -> View: ...

# Gives the array of a launcher's argument, which may be a view of it.
def find_array(argument: Any, /) -> Any: ...

# Whether a kernel can use the memory without a copy.
def is_usable(view: View, /) -> bool: ...

# Whether it is usable, and its rows start on 16-byte boundaries, whole cache lines apart.
def has_padded_rows(view: View, /) -> bool: ...

# Whether the two may share a byte.
def overlaps(view: View, other: View, /) -> bool: ...

# It initializes CUDA, if there is a driver.
def list_targets() -> tuple[str, ...]: ...

# Whether there is a CUDA driver that this process has not initialized.
def is_cuda_uninitialized() -> bool: ...
def set_num_threads(count: int, /) -> None: ...
def synchronize(device: int, /) -> None: ...

# Takes GGUF blocks apart. Each array is a matrix with a row for each of the `count` blocks.
def split_gguf(type: str, count: int, blocks: View, parts: tuple[View, ...], /) -> None: ...

# The fields of `search::Format`, whose levels come as their number and an array of one row.
_SearchFormat: TypeAlias = tuple[
    int, View, tuple[int, float, float, float], bool, int, int, int, int
]

# Fills in the arrays of `search::Result`. If the matrices are on a GPU, `gpu` is its ordinal, a
# stream, and a function that allocates one row of so many floats there.
def search(
    format: _SearchFormat,
    shape: tuple[int, int],
    values: View,
    results: tuple[View, ...],
    gpu: tuple[int, int, Callable[[int], View]] | None,
    /,
) -> None: ...
