"""Running code under a cap on memory and time, and the hostile image that needs one."""

import os
import struct
import subprocess
import sys
import zlib

PROGRAM = """
import resource, sys
from pathlib import Path
from chiedge_runtime.errors import ChiedgeError
{imports}
mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + (200 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for path in sys.argv[1:]:
    try:
        read(Path(path))
        print("accepted")
    except ChiedgeError as error:
        print(error)
"""


def refusals(imports, paths):
    """What `read`, which `imports` defines, says of each path with 200 MiB to spare."""
    command = [sys.executable, "-c", PROGRAM.format(imports=imports), *paths]
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def huge_png(side):
    """A whole, valid, black image of one bit a pixel, in a few kilobytes."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0))
    pixels = chunk(b"IDAT" + zlib.compress(bytes((1 + side // 8) * side), 1))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND")
