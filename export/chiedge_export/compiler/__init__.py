"""Compiling the numba kernels ahead of time, for this machine or another. It needs no extra.

kernels --lower--> unoptimised IR --machine_code--> object file --link--> shared library
"""

from chiedge_export.compiler.build import compile_kernels
from chiedge_export.compiler.targets import BOARDS, Target, parse_target

__all__ = ["BOARDS", "Target", "compile_kernels", "parse_target"]
