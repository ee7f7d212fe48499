"""The files that hold compiled code.

Numba's own cache cannot be seen without importing Numba, is ignored when it is
read-only, trusts a damaged file, and watches only one of a kernel's sources.
"""

import os
import sys
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

_HERE = Path(__file__).parent
_DIGEST_BYTES = sha256().digest_size


def read(name: str) -> dict[str, bytes]:
    """The intact code of a module's kernels, for each target that it was made for."""
    found = {}
    for folder in _folders():
        with suppress(OSError):
            for path in folder.glob(_file_name(name, "*")):
                content = path.read_bytes()
                digest, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
                if digest == sha256(code).digest():
                    found[path.stem.rpartition("-")[2]] = code
    return found


def write(name: str, target: str, code: bytes) -> bool:
    """Store code in the first folder that takes it, and say whether any did."""
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            path = folder / _file_name(name, target)
            path.write_bytes(sha256(code).digest() + code)
            return True
    return False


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
