"""A folder of recordings that stays under a cap, by deleting the oldest of its own."""

import re
import secrets
import shutil
import time
from collections import deque
from pathlib import Path

from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.files import replacing

RESERVE = 16 << 20
"""Free bytes that recording leaves alone. OpenCV's video writer does not report a full disk."""
SMALLEST_CAP = 1 << 20


class CappedFolder:
    """Files are named `TIME-ID-SERIAL.suffix`, where ID is random and kept in the folder.

    Only names with that ID are ever deleted, so the user's files are safe, and so are recordings
    that were renamed or copied in from another folder. Age goes by the serial number, because a
    Pi's clock jumps.
    """

    def __init__(self, folder: Path, suffix: str, cap: int) -> None:
        if cap < SMALLEST_CAP:
            raise ChiedgeError("max-disk: expected at least 1MiB")
        self._folder, self._suffix, self._cap = folder.absolute(), suffix, cap
        self._id = _folder_id(self._folder)
        ours = re.compile(rf"[0-9T]+Z-{re.escape(self._id)}-([0-9]+){re.escape(suffix)}")
        earlier = sorted(
            (int(match[1]), file.name, file.stat().st_size)
            for file in self._folder.iterdir()
            if (match := ours.fullmatch(file.name)) and file.is_file()
        )
        self._serial = earlier[-1][0] if earlier else 0
        self._files = deque((name, size) for _, name, size in earlier)
        self._used = sum(size for _, size in self._files)

    def new_path(self, unix_time: float) -> Path:
        self._serial += 1
        when = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(unix_time))
        return self._folder / f"{when}-{self._id}-{self._serial:06d}{self._suffix}"

    def make_room(self, size: int) -> None:
        """Let a file that has not been added yet grow to `size` bytes."""
        if size > self._cap:
            raise ChiedgeError(f"max-disk is too small: one file needs {size / 2**20:.1f}MiB")
        self._shrink_to(self._cap - size)
        if shutil.disk_usage(self._folder).free < RESERVE:
            raise ChiedgeError(
                f"{self._folder}: the disk is full; free some space or lower max-disk"
            )

    def add(self, path: Path) -> None:
        """Count a finished file, which may be deleted from now on."""
        size = size_of(path)
        self._files.append((path.name, size))
        self._used += size
        self._shrink_to(self._cap)

    def _shrink_to(self, total: int) -> None:
        while self._used > total:
            name, freed = self._files.popleft()
            (self._folder / name).unlink(missing_ok=True)
            self._used -= freed


def size_of(path: Path) -> int:
    """0 for a file that the user has moved away."""
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def _folder_id(folder: Path) -> str:
    marker = folder / ".chiedge-id"
    if not marker.exists():
        with replacing(marker) as file:
            file.write(secrets.token_hex(3).encode())
    folder_id = marker.read_text("ascii", errors="replace").strip()
    if not re.fullmatch(r"[0-9a-f]{6}", folder_id):
        raise ChiedgeError(f"{marker}: damaged; delete it")
    return folder_id
