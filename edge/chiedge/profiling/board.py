"""What Linux reports about this process and this board. Elsewhere, the answers are None."""

from pathlib import Path

THROTTLE_FLAGS = ("under-voltage", "frequency capped", "throttled", "soft temperature limit")


def _first(root: Path, pattern: str) -> str | None:
    return next((path.read_text() for path in sorted(root.glob(pattern))), None)


def memory(root: Path = Path("/")) -> dict[str, int] | None:
    """Resident bytes: `private` (RssAnon), and `resident` with the libraries' shared pages."""
    status = _first(root, "proc/self/status")
    if status is None:
        return None
    fields = dict(line.split(":", 1) for line in status.splitlines())
    names = {"private": "RssAnon", "resident": "VmRSS"}
    return {name: int(fields[key].split()[0]) << 10 for name, key in names.items()}


def temperature(root: Path = Path("/")) -> float | None:
    """Of the CPU, in degrees Celsius."""
    text = _first(root, "sys/class/thermal/thermal_zone0/temp")
    return None if text is None else int(text) / 1000


def throttling(root: Path = Path("/")) -> list[str] | None:
    """The faults that a Raspberry Pi's firmware reports: now, and from bit 16 on, earlier."""
    text = _first(root, "sys/devices/platform/*/*:firmware/get_throttled")
    if text is None:
        return None
    return [
        f"{flag} {when}"
        for shift, when in ((0, "now"), (16, "earlier"))
        for bit, flag in enumerate(THROTTLE_FLAGS)
        if int(text, 16) >> (shift + bit) & 1
    ]
