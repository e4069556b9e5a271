"""A matrix row as a single SIMD value, with elementwise operators and LLVM intrinsics.

A row is a fixed number of LLVM vectors of 8 or 16 float32 lanes, as set by the dtype of its matrix.
LLVM maps them to the widest registers of the CPU, so the partial sums of an inner product are
identical on every CPU.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from cofipoints.kernels.aligned_matrix import LANES

type SimdRow = Any  # exists only inside compiled code
type IrValues = Sequence[ir.Value]
type Intrinsic = tuple[Signature, Callable[..., ir.Value | None]]  # a signature and its codegen

_INT32 = ir.IntType(32)


class RowType(types.Type):
    """The numba type of a SIMD row: `vector_count` vectors of `lane_count` float32 lanes."""

    def __init__(self, width: int, lane_count: int) -> None:
        self.width, self.lane_count, self.vector_count = width, lane_count, width // lane_count
        self.vector_type = ir.VectorType(ir.FloatType(), lane_count)
        super().__init__(f"Row({self.vector_count} x {lane_count})")

    @classmethod
    def from_matrix(cls, matrix: types.Array) -> RowType:
        """Return the row type of `matrix`. A row of a float32 array is LANES elements."""
        if matrix.dtype == types.float32:
            return cls(LANES, LANES)
        vector_count, lane_count = matrix.dtype.typeof("vectors").shape
        return cls(vector_count * lane_count, lane_count)


@register_model(RowType)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: object, row_type: RowType) -> None:
        super().__init__(
            manager, row_type, ir.ArrayType(row_type.vector_type, row_type.vector_count)
        )


def _get_vectors(
    context: BaseContext,
    builder: ir.IRBuilder,
    row_type: RowType,
    value: ir.Value,
    value_type: types.Type,
) -> list[ir.Value]:
    """Return the vectors of a row, or of a scalar broadcast to every lane."""
    if isinstance(value_type, RowType):
        return list(cgutils.unpack_tuple(builder, value, row_type.vector_count))
    scalar = context.cast(builder, value, value_type, types.float32)
    first_lane = builder.insert_element(row_type.vector_type(None), scalar, _INT32(0))
    return [_shuffle_lanes(builder, first_lane, [0] * row_type.lane_count)] * row_type.vector_count


def _shuffle_lanes(
    builder: ir.IRBuilder, vector: ir.Value, lane_indices: Sequence[int]
) -> ir.Value:
    return builder.shuffle_vector(
        vector, vector, ir.VectorType(_INT32, len(lane_indices))(list(lane_indices))
    )


def _get_vector_pointers(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: IrValues
) -> list[ir.Value]:
    """Return pointers to the vectors of `matrix[index]`. NUMBA_BOUNDSCHECK=1 checks `index`."""
    matrix_type, row_type = signature.args[0], RowType.from_matrix(signature.args[0])
    matrix = context.make_array(matrix_type)(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    get_pointer = partial(
        cgutils.get_item_pointer,
        context,
        builder,
        matrix_type,
        matrix,
        boundscheck=context.enable_boundscheck,
    )
    if matrix_type.dtype == types.float32:
        get_pointer([builder.add(index, index.type(LANES - 1))])
    first_pointer = builder.bitcast(get_pointer([index]), row_type.vector_type.as_pointer())
    return [builder.gep(first_pointer, [_INT32(i)]) for i in range(row_type.vector_count)]


@intrinsic
def load_row(_: Context, matrix: types.Array, index: types.Integer) -> Intrinsic:
    """Return `matrix[index]` as a SIMD row."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: IrValues
    ) -> SimdRow:
        pointers = _get_vector_pointers(context, builder, signature, arguments)
        return cgutils.pack_array(builder, [builder.load(pointer, align=4) for pointer in pointers])

    return RowType.from_matrix(matrix)(matrix, index), generate_code


@intrinsic
def store_row(_: Context, matrix: types.Array, index: types.Integer, row: RowType) -> Intrinsic:
    """Write `row` to `matrix[index]`."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: IrValues
    ) -> None:
        for i, pointer in enumerate(_get_vector_pointers(context, builder, signature, arguments)):
            builder.store(builder.extract_value(arguments[2], i), pointer, align=4)

    return types.none(matrix, index, RowType.from_matrix(matrix)), generate_code


@intrinsic
def prefetch_row(_: Context, matrix: types.Array, index: types.Integer) -> Intrinsic:
    """Prefetch `matrix[index]` into the L1 cache."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: IrValues
    ) -> None:
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        prefetch = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        read_access, max_locality, data_cache = _INT32(0), _INT32(3), _INT32(1)
        for pointer in _get_vector_pointers(context, builder, signature, arguments):
            builder.call(
                prefetch,
                [
                    builder.bitcast(pointer, cgutils.voidptr_t),
                    read_access,
                    max_locality,
                    data_cache,
                ],
            )

    return types.none(matrix, index), generate_code


@intrinsic
def broadcast_row(
    _: Context,
    matrix: types.Array,
    fill_value: types.Float,
    next_to_last: types.Float,
    last: types.Float,
) -> Intrinsic:
    """Return a row of the width of `matrix`, with `fill_value` in all but the last two lanes."""
    row_type = RowType.from_matrix(matrix)

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: IrValues
    ) -> SimdRow:
        vectors = _get_vectors(context, builder, row_type, arguments[1], signature.args[1])
        for lane, value in enumerate(arguments[2:], row_type.lane_count - 2):
            vectors[-1] = builder.insert_element(vectors[-1], value, _INT32(lane))
        return cgutils.pack_array(builder, vectors)

    return row_type(matrix, types.float32, types.float32, types.float32), generate_code


@intrinsic
def compute_dot(_: Context, left: RowType, right: RowType) -> Intrinsic:
    """Return the inner product of two rows."""

    def generate_code(
        _: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: IrValues
    ) -> ir.Value:
        rows = (cgutils.unpack_tuple(builder, row) for row in arguments)
        total = reduce(builder.fadd, map(builder.fmul, *rows, strict=True))
        while half := total.type.count // 2:
            low, high = (
                _shuffle_lanes(builder, total, range(start, start + half)) for start in (0, half)
            )
            total = builder.fadd(low, high)
        return builder.extract_element(total, _INT32(0))

    return types.float32(left, right), generate_code


@intrinsic
def compute_threshold_mask(_: Context, row: RowType, threshold: types.Float) -> Intrinsic:
    """Return a uint64 whose bit i is `row[i] >= threshold`. `row` has at most 64 lanes."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: IrValues
    ) -> SimdRow:
        vectors, thresholds = map(
            partial(_get_vectors, context, builder, row), arguments, signature.args, strict=True
        )
        mask = ir.IntType(64)(0)
        for i, pair in enumerate(zip(vectors, thresholds, strict=True)):
            bits = builder.bitcast(builder.fcmp_ordered(">=", *pair), ir.IntType(row.lane_count))
            shifted_bits = builder.shl(builder.zext(bits, mask.type), mask.type(i * row.lane_count))
            mask = builder.or_(mask, shifted_bits)
        return mask

    return types.uint64(row, threshold), generate_code


def _register_elementwise(
    operation: Callable[..., object], instruction: Callable[..., ir.Value]
) -> None:
    """Register `operation` elementwise for (row, row), (row, scalar) and (scalar, row)."""

    @type_callable(operation)
    def create_typer(context: Context) -> Callable[..., RowType | None]:
        def infer_result_type(left: types.Type, right: types.Type) -> RowType | None:
            rows = {operand for operand in (left, right) if isinstance(operand, RowType)}
            return rows.pop() if len(rows) == 1 else None

        return infer_result_type

    @lower_builtin(operation, RowType, RowType)
    @lower_builtin(operation, RowType, types.Number)
    @lower_builtin(operation, types.Number, RowType)
    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: IrValues
    ) -> SimdRow:
        operands = map(
            partial(_get_vectors, context, builder, signature.return_type),
            arguments,
            signature.args,
            strict=True,
        )
        return cgutils.pack_array(
            builder, list(map(partial(instruction, builder), *operands, strict=True))
        )


_register_elementwise(operator.add, ir.IRBuilder.fadd)
_register_elementwise(operator.iadd, ir.IRBuilder.fadd)
_register_elementwise(operator.sub, ir.IRBuilder.fsub)
_register_elementwise(operator.isub, ir.IRBuilder.fsub)
_register_elementwise(operator.mul, ir.IRBuilder.fmul)
_register_elementwise(operator.truediv, ir.IRBuilder.fdiv)
_register_elementwise(
    min, lambda builder, x, y: builder.select(builder.fcmp_ordered("<", y, x), y, x)
)
_register_elementwise(
    max, lambda builder, x, y: builder.select(builder.fcmp_ordered(">", y, x), y, x)
)
