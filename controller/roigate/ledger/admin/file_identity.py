"""Telling a file from its copies."""

import ctypes
import os
import struct
from pathlib import Path

import msgspec

_AT_FDCWD, _STATX_BTIME = -100, 0x800
_STATX = struct.Struct("=I76xqI164x")
"""The mask, and the birth time in seconds and nanoseconds. The layout is the same on every architecture."""
_statx = getattr(ctypes.CDLL(None), "statx", None)


class FileIdentity(msgspec.Struct, frozen=True):
    """It survives a rename, a restart, a change of owner, and mounting the volume on another machine.

    The device's number would not. The inode alone is too little, since fresh volumes number files alike.
    """

    inode: int
    born_ns: int | None
    """Where Linux and the file system tell it. No copying tool can set it."""

    def matches(self, other: "FileIdentity | None") -> bool:
        if other is None:
            return False
        if self.born_ns and other.born_ns:
            # Not the inode too, which some shared folders of virtual machines make up at each mount.
            return self.born_ns == other.born_ns
        return self.inode == other.inode


def identify(path: Path) -> FileIdentity:
    """Raises OSError."""
    inode, found = path.stat().st_ino, ctypes.create_string_buffer(_STATX.size)
    # Python's `stat` has no birth time on Linux.
    if _statx is None or _statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, found):
        return FileIdentity(inode, None)
    mask, seconds, nanoseconds = _STATX.unpack(found.raw)
    return FileIdentity(inode, seconds * 10**9 + nanoseconds if mask & _STATX_BTIME else None)
