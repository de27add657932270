"""The processes in which the GPU benchmarks compile and measure."""

import argparse
import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Connection
from typing import TypeVar

import torch

import qgemm as qg
from common import WrongResultError

#: Each takes about a gigabyte of the GPU's memory.
MOST_COMPILERS = 16

Outcome = TypeVar("Outcome")

# A process is forked from one that has imported PyTorch but never used the GPU.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["torch"])


def compile_ahead(function: Callable[..., object], calls: Sequence[tuple[object, ...]]) -> None:
    """Make the calls on every core, to fill the disk caches of qgemm and of its peers.

    Failures are left for the measurement to meet and report.
    """
    count = max(1, min(len(calls), len(os.sched_getaffinity(0)), MOST_COMPILERS))
    with ProcessPoolExecutor(count, _CONTEXT) as pool:
        for arguments in calls:
            pool.submit(function, *arguments)


def _serve(connection: Connection, environment: dict[str, str]) -> None:
    """Answer each request with an outcome or a reason, and with whether the GPU still works."""
    os.environ |= environment
    connection.send(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    while True:
        try:
            function, arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send((function(*arguments), True))
        except Exception as error:
            reason = " ".join(str(error).split())[:300]
            is_expected = isinstance(error, WrongResultError | qg.Error)
            connection.send((reason, is_expected and _is_alive()))


def _is_alive() -> bool:
    """Return whether no kernel has faulted, which would end all CUDA work in this process."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


class Worker:
    """A process that measures. It is replaced when a kernel faults or hangs."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._start()

    def _start(self) -> None:
        self._connection, theirs = _CONTEXT.Pipe()
        # The server that forks it has the environment of the first start.
        arguments = theirs, dict(os.environ)
        self._process = _CONTEXT.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        theirs.close()
        self.hardware = f"{self._connection.recv()}, qgemm {qg.__version__}"

    def run(self, function: Callable[..., Outcome], *arguments: object) -> Outcome | str:
        """Return what a module's function returns in the process, or why it did not."""
        if not self._process.is_alive():
            self._start()
        self._connection.send((function, arguments))
        outcome: Outcome | str = f"no answer in {self._timeout:g} s"
        is_healthy = False
        try:
            if self._connection.poll(self._timeout):
                outcome, is_healthy = self._connection.recv()
        except EOFError:
            outcome = "the process crashed"
        if not is_healthy:
            self.stop()
        return outcome

    def stop(self) -> None:
        """End the process, so that the next `run` has a new one."""
        self._process.kill()
        self._process.join()


def start_worker(
    parser: argparse.ArgumentParser, timeout: float = 30
) -> tuple[argparse.Namespace, Worker]:
    """Add ``--timeout``, read the command line, and start a worker."""
    parser.add_argument(
        "--timeout", type=float, default=timeout, help="seconds for one measurement"
    )
    flags = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    return flags, Worker(flags.timeout)
