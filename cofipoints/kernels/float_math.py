"""A vectorizable sigmoid, and a context that flushes denormals to zero."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic
from numpy import float32

from cofipoints.kernels.jit import inline_kernel, kernel
from cofipoints.kernels.simd import Intrinsic, IrValues, SimdRow

ZERO, ONE = float32(0), float32(1)
_FLUSH_TO_ZERO = 0x8040  # the FTZ and DAZ bits of x86's MXCSR register


@inline_kernel
def compute_sigmoid(x: SimdRow) -> SimdRow:
    """Return σ(x) of a scalar or a SIMD row, with an absolute error below 5e-6.

    exp(-x) is computed as exp(-x / 32)³², with a fourth-order Taylor polynomial.
    """
    t = min(max(x, float32(-16)), float32(16)) * float32(-1 / 32)
    power = ONE + t * (ONE + t * (float32(1 / 2) + t * (float32(1 / 6) + t * float32(1 / 24))))
    for _ in range(5):
        power = power * power
    return ONE / (ONE + power)


@intrinsic
def _exchange_mxcsr(_: Context, keep_mask: types.Integer, set_mask: types.Integer) -> Intrinsic:
    """Set MXCSR to `(MXCSR & keep_mask) | set_mask`, and return its previous value."""

    def generate_code(
        _: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: IrValues
    ) -> ir.Value:
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        read_register, write_register = (
            cgutils.get_or_insert_function(builder.module, function_type, f"llvm.x86.sse.{name}")
            for name in ("stmxcsr", "ldmxcsr")
        )
        slot = cgutils.alloca_once(builder, ir.IntType(32))
        builder.call(read_register, [builder.bitcast(slot, cgutils.voidptr_t)])
        previous_bits = builder.load(slot)
        builder.store(builder.or_(builder.and_(previous_bits, arguments[0]), arguments[1]), slot)
        builder.call(write_register, [builder.bitcast(slot, cgutils.voidptr_t)])
        return previous_bits

    return types.int32(types.int32, types.int32), generate_code


@kernel
def _set_flush_bits(bits: int) -> int:
    return int(_exchange_mxcsr(~_FLUSH_TO_ZERO, bits)) & _FLUSH_TO_ZERO


@contextmanager
def flush_denormals() -> Iterator[None]:
    """Flush denormal floats to zero in the calling thread.

    Strong regularization drives factors into the denormal range, where x86 is many times slower. On
    other architectures this is a no-op: Arm computes denormals at full speed.
    """
    if platform.machine().lower() not in ("x86_64", "amd64"):
        yield
        return
    previous_bits = _set_flush_bits(_FLUSH_TO_ZERO)
    try:
        yield
    finally:
        _set_flush_bits(previous_bits)
