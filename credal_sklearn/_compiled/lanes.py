"""A vector of numbers that Numba holds in registers; it vectorises only long loops.

An array of shape (n, `LANES`) holds n such vectors, and one of shape (n,) holds plain
numbers. The operations here take either, so one function serves for one problem and
for several side by side.
"""

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, register_model

LANES = 16


class Lanes(types.Type):
    def __init__(self, dtype, count=LANES):
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager, lanes):
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


@numba.njit
def new_lanes(n_rows, value):
    """Rows full of ``value``, such that none straddles two cache lines."""
    memory = np.full((n_rows + 2) * LANES, value)
    start = -np.int64(memory.ctypes.data) % 64 // memory.itemsize
    return memory[start : start + n_rows * LANES].reshape((n_rows, LANES))


def _row_type(array):
    return Lanes(array.dtype) if array.ndim == 2 else array.dtype


def _address(context, builder, signature, arguments, kind, step):
    """A pointer to a ``kind``, so many times ``step`` into an array."""
    assert signature.args[0].layout == "C"
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    place = context.cast(builder, arguments[1], signature.args[1], types.intp)
    kind, step = (context.get_value_type(t).as_pointer() for t in (kind, step))
    return builder.bitcast(
        builder.gep(builder.bitcast(array.data, step), [place]), kind
    )


def _broadcast(builder, value, like):
    if not isinstance(like.type, ir.VectorType):
        return value
    vector = ir.VectorType(value.type, like.type.count)(ir.Undefined)
    vector = builder.insert_element(vector, value, ir.IntType(32)(0))
    first = ir.VectorType(ir.IntType(32), like.type.count)(None)
    return builder.shuffle_vector(vector, vector, first)


def _loader(kind, step):
    def emit(context, builder, *call):
        return builder.load(_address(context, builder, *call, kind, step), align=4)

    return emit


def _storer(kind, step):
    def emit(context, builder, signature, arguments):
        address = _address(context, builder, signature, arguments, kind, step)
        builder.store(arguments[2], address, align=4)

    return emit


@intrinsic
def load(typing, array, row):
    kind = _row_type(array)
    return kind(array, row), _loader(kind, kind)


@intrinsic
def store(typing, array, row, lanes):
    return types.none(array, row, lanes), _storer(_row_type(array), _row_type(array))


@intrinsic
def read(typing, array, start, like):
    """As many neighbours in a flat array as ``like`` has lanes."""
    return like(array, start, like), _loader(like, array.dtype)


@intrinsic
def write(typing, array, start, lanes):
    return types.none(array, start, lanes), _storer(lanes, array.dtype)


@intrinsic
def prefetch(typing, array, place):
    """Start to bring this place of a flat array into the cache."""

    def emit(context, builder, *call):
        address = _address(context, builder, *call, types.int8, array.dtype)
        flags = list(map(ir.IntType(32), (0, 2, 1)))  # Read, soon, data.
        kind = ir.FunctionType(ir.VoidType(), [a.type for a in (address, *flags)])
        function = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *flags])

    return types.none(array, place), emit


@intrinsic
def four_zeros(typing, array):
    """In the array's precision."""
    kind = Lanes(array.dtype, 4)
    return kind(array), lambda context, *_: context.get_value_type(kind)(None)


@intrinsic
def single(typing, lanes):
    """Round to single precision."""
    kind = Lanes(types.float32)

    def emit(context, builder, signature, arguments):
        return builder.fptrunc(arguments[0], context.get_value_type(kind))

    return kind(lanes), emit


def _binary(operation):
    """An operation whose right side may be one number for all lanes."""

    @intrinsic
    def apply(typing, left, right):
        def emit(context, builder, signature, arguments):
            a, b = arguments
            return operation(
                builder, a, b if left == right else _broadcast(builder, b, a)
            )

        return left(left, right), emit

    return apply


add = _binary(lambda do, a, b: do.fadd(a, b))
subtract = _binary(lambda do, a, b: do.fsub(a, b))
multiply = _binary(lambda do, a, b: do.fmul(a, b))
# Where either side is NaN, these give the right one.
least = _binary(lambda do, a, b: do.select(do.fcmp_ordered("<", a, b), a, b))
most = _binary(lambda do, a, b: do.select(do.fcmp_ordered(">", a, b), a, b))


@intrinsic
def if_ordered(typing, low, high, then, otherwise):
    def emit(context, builder, signature, arguments):
        return builder.select(
            builder.fcmp_ordered("<=", *arguments[:2]), *arguments[2:]
        )

    return low(low, low, low, low), emit


@intrinsic
def order(typing, left, right):
    """The lesser and the greater of two that are not NaN."""

    def emit(context, builder, signature, pair):
        kind = pair[0].type
        name = (
            f"v{left.count}f{left.dtype.bitwidth}" if isinstance(left, Lanes) else "f64"
        )
        ends = (
            get_or_insert_function(
                builder.module,
                ir.FunctionType(kind, [kind, kind]),
                f"llvm.{end}.{name}",
            )
            for end in ("minnum", "maxnum")
        )
        ordered = [builder.call(end, pair, fastmath=("nnan", "nsz")) for end in ends]
        return context.make_tuple(builder, signature.return_type, ordered)

    return types.UniTuple(left, 2)(left, left), emit


@intrinsic
def tag(typing, keys, mask, member):
    """Keys with the member's number in their last bits."""

    def emit(context, builder, signature, arguments):
        value = arguments[0]
        keep = _broadcast(builder, builder.not_(arguments[1]), value)
        bits = builder.and_(builder.bitcast(value, keep.type), keep)
        bits = builder.or_(bits, _broadcast(builder, arguments[2], value))
        return builder.bitcast(bits, value.type)

    whole = types.Integer.from_bitwidth(getattr(keys, "dtype", keys).bitwidth)
    return keys(keys, whole, whole), emit


@intrinsic
def member_of(typing, key, mask):
    """The number that `tag` put into one key."""

    def emit(context, builder, signature, arguments):
        bits = builder.bitcast(arguments[0], ir.IntType(key.bitwidth))
        return builder.and_(builder.zext(bits, ir.IntType(64)), arguments[1])

    return types.uint64(key, types.int64), emit
