"""The file that holds an index: raw arrays, a JSON table of contents and a checksum. See docs/storage.md."""

import json
import mmap
import os
import secrets
import shutil
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from zlib_ng.zlib_ng import crc32  # several times as fast as the standard library's

from nearkin._runtime.formats import FORMAT, check_format

MAGIC = b"\x89nearkin"
DTYPES = ("<f2", "<f4", "<f8", "|i1", "<i2", "<i4", "<i8", "|u1", "<u2", "<u4")
ALIGNMENT = 64
_START = struct.Struct("<8sI")  # the magic and the version
_END = struct.Struct("<QI")  # where the table of contents starts, and the CRC-32 of all before the CRC
_PIECE = 1 << 22  # bytes read or written at once
_NAME_KEPT = 48  # characters of a name that, at four bytes each, leave a draft's name within 255

Location = str | os.PathLike[str]


def _pieces(settings: dict[str, Any], arrays: dict[str, Any]) -> Iterator[Any]:
    """The bytes of the file, up to its checksum."""
    yield _START.pack(MAGIC, FORMAT)
    size, table = _START.size, {}
    for name, array in arrays.items():
        yield bytes(-size % ALIGNMENT)
        offset = size = size + -size % ALIGNMENT
        length = 0
        for part in [array] if isinstance(array, np.ndarray) else array:
            part = np.ascontiguousarray(part, part.dtype.newbyteorder("<"))
            raw = part.reshape(-1).view(np.uint8)
            yield from (raw[start : start + _PIECE] for start in range(0, raw.size, _PIECE))
            size, length = size + raw.size, length + len(part)
        table[name] = {"dtype": part.dtype.str, "shape": [length, *part.shape[1:]], "offset": offset}
    yield json.dumps({"settings": settings, "arrays": table}).encode()
    yield size.to_bytes(8, "little")


def write(path: Location, settings: dict[str, Any], arrays: dict[str, Any]) -> None:
    """An array may be given as an iterator over runs of its rows."""
    target = Path(os.path.realpath(path))  # a link keeps pointing at the file
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot save to {path}: it is a folder or a device. Give the name of a file.")
    if target.exists() and not os.access(target, os.W_OK, effective_ids=os.name == "posix"):
        raise PermissionError(f"Cannot save to {path}: it is read-only. Make it writable, or save elsewhere.")
    draft = target.with_name(f"{target.name[:_NAME_KEPT]}.{secrets.token_hex(6)}.tmp")
    try:
        _write_draft(draft, target, _pieces(settings, arrays))
        _replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def _write_draft(draft: Path, target: Path, pieces: Iterator[Any]) -> None:
    with open(draft, "xb") as file:
        if target.exists():
            _copy_access(target, draft)
        checksum = 0
        for piece in pieces:
            file.write(piece)
            checksum = crc32(piece, checksum)
        file.write(checksum.to_bytes(4, "little"))
        file.flush()
        os.fsync(file.fileno())


def _copy_access(target: Path, draft: Path) -> None:
    """A private file stays private, and keeps its group and owner as far as this user may give them."""
    shutil.copymode(target, draft)
    if sys.platform != "win32":
        status = target.stat()
        with suppress(OSError):
            os.chown(draft, -1, status.st_gid)
            os.chown(draft, status.st_uid, -1)


def _replace(draft: Path, target: Path) -> None:
    try:
        draft.replace(target)
    except PermissionError as error:
        if sys.platform != "win32":
            raise
        raise PermissionError(
            error.errno,
            "Windows cannot replace a file that is open or mapped. Save under another name, or first "
            "delete every index that was loaded from it with mmap=True",
        ) from error


def _contents(path: Location, mapped: bool) -> Any:
    """The bytes of the file, once its start and its checksum have been checked."""
    with open(path, "rb") as file:
        start, size = file.read(_START.size), os.fstat(file.fileno()).st_size
        if not MAGIC.startswith(start[: len(MAGIC)]):
            raise ValueError(f"{path} is not a nearkin index. Index.load reads the files of Index.save.")
        if size < _START.size + _END.size:
            raise ValueError(f"{path} is truncated: it has only {size} bytes. Save or copy it again.")
        check_format(_START.unpack(start)[1], str(path))
        # Mapped or not, read it through: a failing disk then raises an error, and not a signal.
        buffer, checksum = np.empty(min(size, _PIECE) if mapped else size, np.uint8), 0
        file.seek(0)
        for offset in range(0, size - 4, _PIECE):
            piece = buffer[0 if mapped else offset :][: min(_PIECE, size - 4 - offset)].data
            checksum = crc32(piece[: file.readinto(piece)], checksum)
        if checksum.to_bytes(4, "little") != file.read():
            raise ValueError(f"{path} is truncated or damaged: its checksum is wrong. Save or copy it again.")
        return mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) if mapped else buffer


def _array(body: Any, dtype: str, shape: list[int], offset: int) -> Any:
    sizes = [offset, *shape]
    if (
        dtype not in DTYPES
        or not all(type(size) is int and size >= 0 for size in sizes)
        or offset % ALIGNMENT
    ):
        raise ValueError(f"An array cannot have dtype {dtype!r}, shape {shape} and offset {offset}.")
    return body[offset:][: prod(shape) * np.dtype(dtype).itemsize].view(dtype).reshape(shape)


@contextmanager
def opened(path: Location, mapped: bool) -> Iterator[tuple[int, dict[str, Any], dict[str, Any]]]:
    """Give the version, settings and read-only arrays. Any fault then found in them is blamed on the file."""
    contents = _contents(path, mapped)
    raw = np.frombuffer(contents, np.uint8)
    raw.flags.writeable = False
    try:
        start, _ = _END.unpack(raw[-_END.size :].data)
        table = json.loads(raw[start : -_END.size].tobytes())
        arrays = {name: _array(raw[:start], **at) for name, at in table["arrays"].items()}
        yield _START.unpack(raw[: _START.size].data)[1], table["settings"], arrays
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: it holds no valid index ({error!r}).") from error
    if mapped and hasattr(contents, "madvise"):
        contents.madvise(mmap.MADV_DONTNEED)  # building read every row, but a search needs few
        contents.madvise(mmap.MADV_RANDOM)
