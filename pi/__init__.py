"""Building for the Raspberry Pi, and testing on emulated and real boards. `pi.mk` drives these."""

from pathlib import Path

PROJECT = Path(__file__).parent.parent
