"""Writes files beside their destination, and then renames them into place.

A rename replaces a link and never its target, and leaves whoever has the old file mapped alone.
"""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

_PREFIX = ".qgemm-draft-"


@contextlib.contextmanager
def make_draft_folder(parent: Path) -> Iterator[Path]:
    """Make a hidden, temporary folder in `parent`, and delete those that killed processes left."""
    for lock in parent.glob(f"{_PREFIX}*/lock"):
        # The kernel drops a lock when its process dies.
        with contextlib.suppress(OSError), lock.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(lock.parent)
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent) as folder,
        Path(folder, "unlocked").open("w") as file,
    ):
        # Where the file system has no locks, nobody can tell that the draft is abandoned.
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
            Path(file.name).rename(Path(folder, "lock"))
        yield Path(folder)


def finish_draft(draft: Path, destination: Path) -> None:
    """Flush a draft, and give it the mode of the file that it replaces or else the default one."""
    # `safetensors` makes its files private, whatever the umask is.
    with tempfile.TemporaryDirectory(dir=draft.parent) as folder:
        (blank := Path(folder, "blank")).touch()
        is_file = destination.is_file() and not destination.is_symlink()
        shutil.copymode(destination if is_file else blank, draft)
    with draft.open("rb") as file:
        os.fsync(file.fileno())


def replace_files(drafts: Path, folder: Path, stale: Iterable[str], last: str) -> None:
    """Move all files from `drafts` into `folder`, and remove the `stale` ones. Others stay.

    The file `last` is absent while old and new files stand side by side, so no reader that needs it
    can mix them. An error puts the old files back.
    """
    new = sorted(os.listdir(drafts), key=lambda name: name == last)
    for name in new:
        finish_draft(drafts / name, folder / name)
    old = sorted({*new, *stale}, key=lambda name: name != last)
    for name in old:
        if (folder / name).is_dir() and not (folder / name).is_symlink():
            raise IsADirectoryError(f"{name} is a folder")
    retired = Path(tempfile.mkdtemp(dir=drafts.parent))
    moves = [(folder / name, retired / name) for name in old if os.path.lexists(folder / name)]
    moves += [(drafts / name, folder / name) for name in new]
    with contextlib.ExitStack() as undo:
        for source, target in moves:
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()
