"""The 8-bit dot product: the one operation that is spelt differently for each instruction set.

`dot4(sums, a, b)` adds `a[4i : 4i + 4] · b[4i : 4i + 4]` to lane i of the int32 vector `sums`.
`a` holds 0 to 127 and `b` -127 to 127. Within those ranges two products fit 16 bits, so every
spelling is exact, and signed and unsigned instructions agree.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from chiedge_runtime.kernels.jit import target_extensions
from chiedge_runtime.kernels.simd import call, pick, primitive


def _ints(bits: int, lanes: int) -> Any:
    return ir.VectorType(ir.IntType(bits), lanes)


def _avx512_vnni(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    return call(builder, "llvm.x86.avx512.vpdpbusd.512", sums.type, sums, a, b)


def _avx2(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    pairs = call(builder, "llvm.x86.avx2.pmadd.ub.sw", _ints(16, 16), a, b)
    ones = _ints(16, 16)([1] * 16)
    return builder.add(sums, call(builder, "llvm.x86.avx2.pmadd.wd", sums.type, pairs, ones))


def _neon_dotprod(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    return call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, a, b)


def _portable(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    products = builder.mul(builder.sext(a, _ints(16, 16)), builder.sext(b, _ints(16, 16)))
    pairs = builder.add(*(pick(builder, products, range(start, 16, 2)) for start in (0, 1)))
    halves = (builder.sext(pick(builder, pairs, range(start, 8, 2)), sums.type) for start in (0, 1))
    return builder.add(sums, builder.add(*halves))


# CPU feature -> (int32 lanes in a register, spelling). The first that the CPU has is used.
SPELLINGS: dict[str, tuple[int, Callable[..., Any]]] = {
    "avx512vnni": (16, _avx512_vnni),
    "avx2": (8, _avx2),
    "dotprod": (4, _neon_dotprod),
}
REGISTER_LANES, _SPELLING = next(
    (spelling for feature, spelling in SPELLINGS.items() if feature in target_extensions()),
    (4, _portable),
)


@primitive
def dot4(typing: Any, sums: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = []
        for start in range(0, sums.lanes, REGISTER_LANES):
            end = start + REGISTER_LANES
            operands = (pick(builder, arg, range(4 * start, 4 * end)) for arg in args[1:])
            parts.append(_SPELLING(builder, pick(builder, args[0], range(start, end)), *operands))
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [pick(builder, low, both, high) for low, high in pairs]
        return parts[0]

    return sums(sums, a, b), emit
