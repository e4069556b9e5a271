"""Equal-width column blocks of an aligned matrix, narrow enough to update in SIMD registers."""

from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.registry import cpu_target
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from cofipoints.kernels.aligned_matrix import make_row_dtype
from cofipoints.kernels.simd import Intrinsic, IrValues, RowType

_MAX_WIDTH_AVX_512, _MAX_WIDTH = 144, 48  # in float32 elements


def _get_block_width(matrix: types.Array) -> int:
    """Return the largest divisor of the row width at which an update spills no registers."""
    row_type = RowType.from_matrix(matrix)
    cpu_features = cpu_target.target_context.codegen().magic_tuple()[2]
    max_width = _MAX_WIDTH_AVX_512 if "+avx512f" in cpu_features else _MAX_WIDTH
    return max(
        width
        for width in range(row_type.lane_count, max_width + 1, row_type.lane_count)
        if row_type.width % width == 0
    )


@intrinsic
def count_column_blocks(_: Context, matrix: types.Array) -> Intrinsic:
    """Return the number of column blocks of `matrix`, a compile-time constant."""
    block_count = RowType.from_matrix(matrix).width // _get_block_width(matrix)
    return types.intp(matrix), lambda context, *_: context.get_constant(types.intp, block_count)


@intrinsic
def get_column_block(_: Context, matrix: types.Array, block_index: types.Integer) -> Intrinsic:
    """Return a view of column block `block_index` as an aligned matrix."""
    row_dtype = make_row_dtype(_get_block_width(matrix), RowType.from_matrix(matrix).lane_count)
    block_type = types.Array(from_dtype(row_dtype), 1, "A")

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: IrValues
    ) -> ir.Value:
        source = context.make_array(matrix)(context, builder, arguments[0])
        view = context.make_array(block_type)(context, builder)
        data_pointer = builder.gep(builder.bitcast(source.data, view.data.type), [arguments[1]])
        shape = cgutils.unpack_tuple(builder, source.shape)
        stride, item_size = (
            context.get_constant(types.intp, array_type.dtype.size)
            for array_type in (matrix, block_type)
        )
        context.populate_array(
            view, data=data_pointer, shape=shape, strides=[stride], itemsize=item_size, meminfo=None
        )
        return view._getvalue()

    return block_type(matrix, types.intp), generate_code
