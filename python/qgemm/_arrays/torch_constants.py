"""Puts an epilogue's numbers on a GPU, without waiting for it."""

import array

import torch

#: The most rows that are kept for later calls.
_MOST_KEPT = 256


class Uploads:
    """The rows of f32 that have been copied to one GPU. Numbers seldom change between calls."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        #: By their bytes, each with the stream that made it.
        self._recent: dict[bytes, tuple[torch.Tensor, int]] = {}
        #: Those that a CUDA graph reads, whose end we cannot see.
        self._captured: dict[bytes, torch.Tensor] = {}

    def get(self, values: bytes, stream: int) -> torch.Tensor:
        """Return a matrix of one row that holds `values` for kernels on the current `stream`."""
        row, owner = self._recent.get(values, (None, None))
        if stream and self.is_capturing():
            if row is None:
                return self._fill(values)
            return self._captured.setdefault(values, row)
        # PyTorch's allocator orders the reuse of memory only within the stream that allocated it.
        if row is None or owner != stream:
            if len(self._recent) >= _MOST_KEPT:
                self._recent.clear()
            host = torch.frombuffer(bytearray(values), dtype=torch.float32)
            row = host[None].to(self._device, non_blocking=True)
            self._recent[values] = row, stream
        return row

    def is_capturing(self) -> bool:
        """Return whether the current stream is being captured into a CUDA graph."""
        with torch.cuda.device(self._device):
            return bool(torch.cuda.is_current_stream_capturing())

    def _fill(self, values: bytes) -> torch.Tensor:
        """A graph would replay a copy from freed host memory, but a fill holds its own value."""
        numbers = array.array("f", values)
        row = torch.empty(1, len(numbers), dtype=torch.float32, device=self._device)
        for index, number in enumerate(numbers):
            row[:, index].fill_(number)
        return row
