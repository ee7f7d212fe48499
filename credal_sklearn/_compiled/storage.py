"""The files that hold compiled code.

Numba's own cache cannot be seen without importing Numba, is ignored when it is
read-only, trusts a damaged file, and watches only one of a kernel's sources.
"""

import logging
import os
import stat
import sys
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

_HERE = Path(__file__).parent
_DIGEST_BYTES = sha256().digest_size


def read(name: str) -> dict[str, bytes]:
    """Load the intact code of a module's kernels, for each target it was made for."""
    found = {}
    for folder in _folders():
        with suppress(OSError):
            for path in folder.glob(_file_name(name, "*")):
                content = _read_if_trusted(path)
                digest, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
                if digest == sha256(code).digest():
                    found[path.stem.rpartition("-")[2]] = code
    return found


def write(name: str, target: str, code: bytes) -> bool:
    """Store code in the first folder that takes it, and say whether any did."""
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            # Other processes see the whole file or none, and no link is followed.
            with TemporaryDirectory(dir=folder) as private:
                draft = Path(private, "draft")
                draft.write_bytes(sha256(code).digest() + code)
                draft.chmod(0o644)
                draft.replace(folder / _file_name(name, target))
            return True
    return False


def _read_if_trusted(path: Path) -> bytes:
    """Read a file, unless a stranger could have written it: its code will be run.

    Whoever can write in the package can change its Python code as well.
    """
    with path.open("rb") as file:
        if sys.platform == "win32" or path.is_relative_to(_HERE):
            return file.read()
        status = os.fstat(file.fileno())
        is_ours = status.st_uid in (0, os.geteuid(), _HERE.stat().st_uid)
        if is_ours and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            return file.read()
    _report_untrusted(path.parent)
    return b""


@cache
def _report_untrusted(folder: Path) -> None:
    logging.getLogger("credal_sklearn").warning(
        "credal_sklearn ignores compiled code in %s that another user could have "
        "written. It must belong to this user, root or the package's owner, and be "
        "writable by no one else.",
        folder,
    )


def _folders() -> list[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "credal_sklearn")]
    # Unlike `Path.home`, this does not raise for a user who has no home.
    caches = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    own = [caches / "credal_sklearn"] if caches.is_absolute() else []
    return [_HERE / "__pycache__", *own]


def _file_name(name: str, target: str) -> str:
    return f"{name}-{sys.implementation.cache_tag}-{_sources()}-{target}.kernels"


@cache
def _sources() -> str:
    sources = b"".join(map(Path.read_bytes, sorted(_HERE.glob("*.py"))))
    return sha256(sources).hexdigest()[:16]
