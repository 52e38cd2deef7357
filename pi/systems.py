"""The releases of Raspberry Pi OS that the offline folder serves."""

from dataclasses import dataclass
from pathlib import Path

from pi.tools import pip


@dataclass(frozen=True)
class System:
    """`numpy` is the version that apt installs, for which picamera2 was built."""

    name: str
    python: str
    numpy: str
    glibc_minor: int

    def download(self, folder: Path, *requirements: str | Path) -> None:
        """Fetch this system's wheels of `requirements` and of all that they need."""
        glibcs = [f"_2_{minor}" for minor in range(17, self.glibc_minor + 1)]
        platforms = [f"--platform=manylinux{glibc}_aarch64" for glibc in ("2014", *glibcs)]
        wanted = "--only-binary=:all:", f"--python-version={self.python}", *platforms
        pip("download", "--dest", folder, *wanted, *requirements)


BOOKWORM = System("bookworm", "3.11", "1.24.2", 36)
TRIXIE = System("trixie", "3.13", "2.2.4", 41)
SYSTEMS = BOOKWORM, TRIXIE
