"""A numba type that holds sixteen numbers and operates on all of them at once.

numba's own vectoriser gives up on logarithms, table look-ups and short loops, which are most of
this simulator. `Lanes` values are LLVM vectors instead, so each operation is one AVX-512
instruction, two of AVX2 or four of NEON. A scalar operand is cast to the lanes' own type: a Python
float never promotes float32 lanes. Everything here works only inside compiled code.

Lanes are often read as four quads of four: `quad_*` functions act within each quad.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model

from .inner_functions import inlined

Lanes: TypeAlias = Any
Record: TypeAlias = Any  # one element of a NumPy structured array
WIDTH = 16

_INT = ir.IntType(32)
_ELEMENTS = {
    types.float32: ir.FloatType(),
    types.float64: ir.DoubleType(),
    types.int32: _INT,
    types.boolean: ir.IntType(1),
}


class LanesType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        self.llvm = ir.VectorType(_ELEMENTS[element], WIDTH)
        self.is_float = isinstance(element, types.Float)
        super().__init__(f"Lanes({element})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        super().__init__(manager, lanes, lanes.llvm)


_SINGLE, _DOUBLE, _INTEGER, _MASK = (LanesType(element) for element in _ELEMENTS)


def _shuffle(builder: Any, value: Any, order: Sequence[int], second: Any = None) -> Any:
    indices = ir.Constant(ir.VectorType(_INT, len(order)), [int(i) for i in order])
    return builder.shuffle_vector(value, value if second is None else second, indices)


def _convert(context: Any, builder: Any, value: Any, source: Any, target: LanesType) -> Any:
    if not isinstance(source, LanesType):
        scalar = context.cast(builder, value, source, target.element)
        first = builder.insert_element(ir.Constant(target.llvm, ir.Undefined), scalar, _INT(0))
        return _shuffle(builder, first, [0] * WIDTH)
    if source == target:
        return value
    if not source.is_float:
        return builder.sitofp(value, target.llvm)
    if not target.is_float:
        return builder.fptosi(value, target.llvm)
    return (builder.fpext if target == _DOUBLE else builder.fptrunc)(value, target.llvm)


def _common_type(operands: Sequence[Any]) -> LanesType | None:
    """None if there are no lanes, or two kinds: changes of precision must be written out."""
    kinds = {operand for operand in operands if isinstance(operand, LanesType)}
    return kinds.pop() if len(kinds) == 1 else None


def _operands(context: Any, builder: Any, values: Any, kinds: Any) -> tuple[Any, list[Any]]:
    common: Any = _common_type(kinds)
    return common, [_convert(context, builder, value, kind, common) for value, kind in zip(values, kinds)]


def _call(builder: Any, name: str, *values: Any) -> Any:
    vector = values[0].type
    kind = ir.FunctionType(vector, [vector] * len(values))
    full_name = f"llvm.{name}.v{WIDTH}{vector.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), values)


def _define_operator(operation: Any, emit: Callable[..., Any], result: LanesType | None = None) -> None:
    @infer_global(operation)
    class Typing(AbstractTemplate):
        def generic(self, operands: Any, _: Any) -> Any:
            common = _common_type(operands)
            return common and signature(result or common, *operands)

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        common, operands = _operands(context, builder, values, call.args)
        return emit(builder, common, *operands)

    for operands in [
        (LanesType,),
        (LanesType, LanesType),
        (LanesType, types.Number),
        (types.Number, LanesType),
    ]:
        lower_builtin(operation, *operands)(lower)


def _arithmetic(on_floats: str, on_integers: str) -> Callable[..., Any]:
    def emit(builder: Any, kind: LanesType, left: Any, right: Any) -> Any:
        if kind.is_float:
            return getattr(builder, on_floats)(left, right, flags=("contract",))
        return getattr(builder, on_integers)(left, right)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, kind: LanesType, left: Any, right: Any) -> Any:
        return (builder.fcmp_ordered if kind.is_float else builder.icmp_signed)(symbol, left, right)

    return emit


def _extreme(symbol: str) -> Callable[..., Any]:
    return lambda builder, kind, a, b: builder.select(_comparison(symbol)(builder, kind, a, b), a, b)


for _name, _on_floats, _on_integers in [
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", ""),
    ("and_", "", "and_"),
    ("or_", "", "or_"),
    ("xor", "", "xor"),
    ("lshift", "", "shl"),
    ("rshift", "", "lshr"),  # fills with zeros
]:
    for _spelling in (_name, "i" + _name.rstrip("_")):
        _define_operator(getattr(operator, _spelling), _arithmetic(_on_floats, _on_integers))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define_operator(getattr(operator, _name), _comparison(_symbol), _MASK)
_define_operator(operator.neg, lambda builder, _, value: builder.fneg(value))
_define_operator(abs, lambda builder, _, value: _call(builder, "fabs", value))


def _unary(emit: Callable[..., Any], result: Callable[[Any], Any] = lambda kind: kind) -> Any:
    @intrinsic
    def function(_: Any, value: Any) -> Any:
        return result(value)(value), lambda context, builder, call, values: emit(
            context, builder, values[0], call.args[0]
        )

    return function


def _binary(emit: Callable[..., Any]) -> Any:
    @intrinsic
    def function(_: Any, left: Any, right: Any) -> Any:
        def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
            common, operands = _operands(context, builder, values, call.args)
            return emit(builder, common, *operands)

        common: Any = _common_type([left, right])
        return common(left, right), lower

    return function


def _conversion(target: LanesType) -> Any:
    return _unary(lambda *arguments: _convert(*arguments, target), lambda _: target)  # type: ignore[call-arg]


def _reinterpretation(target: LanesType) -> Any:
    return _unary(lambda _, builder, value, kind: builder.bitcast(value, target.llvm), lambda _: target)


def _butterfly(combine: Callable[..., Any], strides: Sequence[int], *, scalar: bool) -> Any:
    def emit(_: Any, builder: Any, value: Any, kind: LanesType) -> Any:
        for stride in strides:
            value = combine(
                builder, kind, value, _shuffle(builder, value, [i ^ stride for i in range(WIDTH)])
            )
        return builder.extract_element(value, _INT(0)) if scalar else value

    return _unary(emit, lambda kind: kind.element if scalar else kind)


def shuffler(order: Any) -> Any:
    """A function that puts lane `order[i]` in lane i. An index of 16 gives zero."""
    return _unary(
        lambda _, builder, value, kind: _shuffle(builder, value, order, ir.Constant(kind.llvm, None))
    )


def polynomial(coefficients: Any) -> Any:
    """A function that evaluates Σ coefficients[i] xⁱ by Estrin's scheme, whose short chains pipeline well."""

    def emit(_: Any, builder: Any, x: Any, kind: LanesType) -> Any:
        terms = [ir.Constant(kind.llvm, [float(c)] * WIDTH) for c in coefficients]
        while len(terms) > 1:
            odd = [builder.fmul(term, x, flags=("contract",)) for term in terms[1::2]]
            pairs = [builder.fadd(a, b, flags=("contract",)) for a, b in zip(terms[::2], odd)]
            terms, x = pairs + terms[2 * len(pairs) :], builder.fmul(x, x)
        return terms[0]

    return _unary(emit)


single, double, integer = _conversion(_SINGLE), _conversion(_DOUBLE), _conversion(_INTEGER)
bits, from_bits = _reinterpretation(_INTEGER), _reinterpretation(_SINGLE)
sqrt = _unary(lambda _, builder, value, kind: _call(builder, "sqrt", value))
nearest = _unary(lambda _, builder, value, kind: _call(builder, "rint", value))
minimum, maximum = _binary(_extreme("<")), _binary(_extreme(">"))  # a NaN on the left gives the right
total = _butterfly(_arithmetic("fadd", "add"), (8, 4, 2, 1), scalar=True)
smallest = _butterfly(_extreme("<"), (8, 4, 2, 1), scalar=True)
largest = _butterfly(_extreme(">"), (8, 4, 2, 1), scalar=True)
quad_sum = _butterfly(_arithmetic("fadd", "add"), (2, 1), scalar=False)
sum_over_quads = _butterfly(_arithmetic("fadd", "add"), (8, 4), scalar=False)
true_lanes = _unary(  # a mask as the bits of an integer
    lambda _, builder, mask, kind: builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(64)),
    lambda _: types.int64,
)
LANE_INDEX = np.arange(WIDTH, dtype=np.float32)


@intrinsic
def like(_: Any, value: Any, model: Any) -> Any:
    """`value` in the precision of `model`."""
    return model(value, model), lambda context, builder, call, values: _convert(
        context, builder, values[0], call.args[0], call.return_type
    )


@intrinsic
def where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return builder.select(values[0], *_operands(context, builder, values[1:], call.args[1:])[1])

    common: Any = _common_type([if_true, if_false])
    return common(mask, if_true, if_false), lower


@intrinsic
def lane(_: Any, value: Any, index: Any) -> Any:
    return value.element(value, types.intp), lambda _, builder, call, values: builder.extract_element(*values)


def _x86_permute(builder: Any, name: str, table: Any, indices: Any) -> Any:
    kind = ir.FunctionType(table.type, [table.type, indices.type])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{name}"), [table, indices]
    )


@intrinsic
def look_up(_: Any, table: Any, indices: Any) -> Any:
    """Lane i of the result is lane `indices[i]` of the float32 `table`."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        features = context.codegen().magic_tuple()[2].split(",")
        if "+avx512f" in features:  # LLVM does not find these instructions by itself
            return _x86_permute(builder, "avx512.permvar.sf.512", *values)
        if "+avx2" in features:
            halves, picks = (range(8), range(8, WIDTH)), []
            for part in (_shuffle(builder, values[0], half) for half in halves):
                low, high = (
                    _x86_permute(builder, "avx2.permps", part, _shuffle(builder, values[1], h))
                    for h in halves
                )
                picks.append(_shuffle(builder, low, range(WIDTH), high))
            return builder.select(builder.icmp_signed("<", values[1], ir.Constant(_INTEGER.llvm, 8)), *picks)
        result = ir.Constant(table.llvm, ir.Undefined)
        for i in range(WIDTH):
            element = builder.extract_element(values[0], builder.extract_element(values[1], _INT(i)))
            result = builder.insert_element(result, element, _INT(i))
        return result

    return _SINGLE(_SINGLE, _INTEGER), lower


def _address(context: Any, builder: Any, call: Any, values: Any, count: int) -> Any:
    array = context.make_array(call.args[0])(context, builder, values[0])
    vector = ir.VectorType(_ELEMENTS[call.args[0].dtype], count)
    return builder.bitcast(builder.gep(array.data, [values[1]]), vector.as_pointer())


def _loader(order: Sequence[int]) -> Any:
    @intrinsic
    def function(_: Any, array: Any, start: Any) -> Any:
        def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
            address = _address(context, builder, call, values, max(order) + 1)
            return _shuffle(builder, builder.load(address, align=1), order)

        return LanesType(array.dtype)(array, types.intp), lower

    return function


# Each takes a C-contiguous array and a flat index, which is not checked.
load = _loader(range(WIDTH))
load_into_each_quad = _loader([i % 4 for i in range(WIDTH)])
load_one_per_quad = _loader([i // 4 for i in range(WIDTH)])


@intrinsic
def store(_: Any, array: Any, start: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        converted = _convert(context, builder, values[2], value, LanesType(array.dtype))
        builder.store(converted, _address(context, builder, call, values, WIDTH), align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, value), lower


@inlined
def copy(target: np.ndarray, source: np.ndarray) -> None:
    """Assigning to a slice may allocate, which compiled code here cannot."""
    for i in range(len(target)):
        target[i] = source[i]
