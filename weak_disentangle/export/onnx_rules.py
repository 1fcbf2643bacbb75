"""Each JAX primitive as ONNX operators. Shapes and parameters are constants throughout."""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn
from onnx import TensorProto, helper

from weak_disentangle.export.onnx_graph import (
    Graph,
    Operand,
    Rule,
    Tensor,
    Value,
    carried,
    evaluate,
    type_of,
    unsupported,
)

_SAME = {  # Primitives that ONNX has under another name.
    **{name: name.title() for name in ("add", "sub", "mul", "div", "neg", "abs", "sign", "pow")},
    **{name: name.title() for name in ("exp", "log", "sqrt", "erf", "floor", "ceil", "max", "min")},
    **{name: name.title() for name in ("sin", "cos", "tan", "asin", "acos", "atan")},
    **{name: name.title() for name in ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")},
    "add_any": "Add",
    "logistic": "Sigmoid",
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
}
_REWRITTEN: dict[str, Callable[..., jax.Array]] = {  # Those that are simple in terms of others.
    "square": lambda x: x * x,
    "rsqrt": lambda x: 1 / jnp.sqrt(x),
    "cbrt": lambda x: jnp.sign(x) * jnp.abs(x) ** (1 / 3),
    "exp2": lambda x: jnp.exp(x * math.log(2)),
    "expm1": lambda x: jnp.exp(x) - 1,
    "log1p": lambda x: jnp.log(1 + x),
    "erfc": lambda x: 1 - lax.erf(x),
    "atan2": lambda y, x: jnp.where(
        (x == 0) & (y == 0), 0, jnp.arctan(y / x) + (x < 0) * jnp.where(y < 0, -np.pi, np.pi)
    ),
    "ne": lambda x, y: jnp.logical_not(lax.eq(x, y)),
    "is_finite": lambda x: jnp.abs(x) < np.inf,
    "clamp": lambda low, x, high: jnp.minimum(jnp.maximum(x, low), high),
}
_REDUCTIONS = {"sum": "ReduceSum", "prod": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin"}


def _ints(values: Sequence[int] | np.ndarray | int) -> np.ndarray:
    return np.asarray(values, np.int64)


def _shape(equation: JaxprEqn) -> tuple[int, ...]:
    return type_of(equation.outvars[0]).shape


def _reshaped(graph: Graph, x: Operand, shape: Sequence[int]) -> Operand:
    if isinstance(x, str | Tensor):
        return graph.add("Reshape", x, _ints(shape), allowzero=1)
    return np.reshape(x, shape)


def _transposed(graph: Graph, x: Operand, order: Sequence[int]) -> Operand:
    if list(order) == sorted(order):
        return x
    if isinstance(x, str | Tensor):
        return graph.add("Transpose", x, perm=list(map(int, order)))
    return np.transpose(x, order)


def _cast(graph: Graph, x: Operand, dtype: np.dtype) -> str:
    return graph.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(carried(dtype)))


# Arithmetic.


def _same(graph: Graph, equation: JaxprEqn, *values: Value) -> Operand:
    return graph.add(_SAME[equation.primitive.name], *values)


def _rewritten(graph: Graph, equation: JaxprEqn, *values: Value) -> list[Value]:
    return graph.inline(_REWRITTEN[equation.primitive.name], *values)


def _logical(graph: Graph, equation: JaxprEqn, *values: Value) -> Operand:
    prefix = "" if values[0].dtype == np.bool_ else "Bitwise"
    return graph.add(prefix + equation.primitive.name.title(), *values)


def _integer_pow(graph: Graph, equation: JaxprEqn, x: Value) -> Operand:
    return graph.add("Pow", x, np.asarray(equation.params["y"], x.dtype))


def _round(graph: Graph, equation: JaxprEqn, x: Value) -> Operand | list[Value]:
    if equation.params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN:
        return graph.add("Round", x)
    return graph.inline(lambda x: jnp.sign(x) * jnp.floor(jnp.abs(x) + 0.5), x)


def _select(graph: Graph, equation: JaxprEqn, which: Value, *cases: Value) -> Operand:
    dtype = cases[0].dtype
    # onnxruntime has no Where for booleans.
    options = [
        _cast(graph, case, np.dtype(np.int32)) if dtype == np.bool_ else case for case in cases
    ]
    chosen = options[0]
    for i, option in enumerate(options[1:], 1):
        holds = (
            which
            if which.dtype == np.bool_
            else graph.add("Equal", which, np.array(i, which.dtype))
        )
        chosen = graph.add("Where", holds, option, chosen)
    return _cast(graph, chosen, dtype) if dtype == np.bool_ else chosen


def _reduce(graph: Graph, equation: JaxprEqn, x: Value) -> Operand:
    operator = _REDUCTIONS[equation.primitive.name.removeprefix("reduce_")]
    axes = _ints(equation.params["axes"])
    return graph.add(operator, x, axes, keepdims=0, noop_with_empty_axes=1)


def _reduce_truths(graph: Graph, equation: JaxprEqn, x: Value) -> list[Value]:
    extreme = jnp.max if equation.primitive.name == "reduce_or" else jnp.min
    return graph.inline(lambda x: extreme(x.astype(np.int32), equation.params["axes"]) > 0, x)


def _arg_extreme(graph: Graph, equation: JaxprEqn, x: Value) -> Operand:
    operator = "ArgMax" if equation.primitive.name == "argmax" else "ArgMin"
    found = graph.add(operator, x, axis=equation.params["axes"][0], keepdims=0)
    return _cast(graph, found, equation.params["index_dtype"])


def _cumsum(graph: Graph, equation: JaxprEqn, x: Value) -> Operand:
    axis, reverse = equation.params["axis"], equation.params["reverse"]
    return graph.add("CumSum", x, _ints(axis), reverse=int(reverse))


def _top_k(graph: Graph, equation: JaxprEqn, x: Value) -> list[Operand]:
    k, axis = equation.params["k"], equation.params.get("axis", -1)
    values, places = graph.add_several("TopK", 2, x, _ints([k]), axis=axis)
    return [values, _cast(graph, places, np.dtype(np.int32))]


def _sort(graph: Graph, equation: JaxprEqn, *values: Value) -> list[Operand]:
    if equation.params["num_keys"] > 1:
        raise unsupported("a sort by several keys")
    axis = equation.params["dimension"]
    count = _ints([values[0].shape[axis]])
    _, order = graph.add_several("TopK", 2, values[0], count, axis=axis, largest=0)
    return [graph.add("GatherElements", value, order, axis=axis) for value in values]


# Products and windows.


def _dot(graph: Graph, equation: JaxprEqn, a: Value, b: Value) -> Operand:
    (a_summed, b_summed), (a_batch, b_batch) = equation.params["dimension_numbers"]
    a_kept = [axis for axis in range(len(a.shape)) if axis not in (*a_summed, *a_batch)]
    b_kept = [axis for axis in range(len(b.shape)) if axis not in (*b_summed, *b_batch)]

    def matrices(x: Value, batch: Sequence[int], *sides: Sequence[int]) -> Operand:
        groups = [batch, *sides] if batch else sides
        ordered = _transposed(graph, x, [axis for group in groups for axis in group])
        return _reshaped(graph, ordered, [math.prod(x.shape[i] for i in g) for g in groups])

    left, right = matrices(a, a_batch, a_kept, a_summed), matrices(b, b_batch, b_summed, b_kept)
    return _reshaped(graph, graph.add("MatMul", left, right), _shape(equation))


def _convolution(graph: Graph, equation: JaxprEqn, x: Value, kernel: Value) -> Operand:
    given = equation.params
    x_axes, kernel_axes, output_axes = given["dimension_numbers"]  # Each leads to ONNX's layout.
    if given["batch_group_count"] > 1:
        raise unsupported("a convolution grouped over the batch")
    margins = [(0, 0, 0)] * len(x.shape)
    for axis, edges, gap in zip(x_axes[2:], given["padding"], given["lhs_dilation"], strict=True):
        margins[axis] = (*edges, gap - 1)
    (padded,) = graph.inline(lambda x: lax.pad(x, np.zeros((), x.dtype), margins), x)
    result = graph.add(
        "Conv",
        _transposed(graph, padded, x_axes),
        _transposed(graph, kernel, kernel_axes),
        strides=given["window_strides"],
        dilations=given["rhs_dilation"],
        group=given["feature_group_count"],
    )
    return _transposed(graph, result, np.argsort(output_axes).tolist())


def _pooling(graph: Graph, equation: JaxprEqn, x: Value) -> list[Value]:
    """Combines one strided slice for each place in the window."""
    combine, neutral = {
        "reduce_window_sum": (lax.add, 0),
        "reduce_window_max": (lax.max, -np.inf),
        "reduce_window_min": (lax.min, np.inf),
    }[equation.primitive.name]
    given, strides = equation.params, np.array(equation.params["window_strides"])
    gaps = zip(given["padding"], given["base_dilation"], strict=True)
    margins = [(*edges, gap - 1) for edges, gap in gaps]
    span = (np.array(_shape(equation)) - 1) * strides + 1

    def pooled(x: jax.Array) -> jax.Array:
        padded = lax.pad(x, np.array(neutral, x.dtype), margins)
        starts = np.array(list(np.ndindex(given["window_dimensions"]))) * given["window_dilation"]
        slices = (lax.slice(padded, start, start + span, list(strides)) for start in starts)
        return functools.reduce(combine, slices)

    return graph.inline(pooled, x)


# Moving values about.


def _reshape(graph: Graph, equation: JaxprEqn, x: Value) -> Operand:
    order = equation.params["dimensions"] if equation.primitive.name == "reshape" else None
    return _reshaped(graph, _transposed(graph, x, order or ()), _shape(equation))


def _broadcast(graph: Graph, equation: JaxprEqn, x: Value) -> Operand:
    sizes = dict(zip(equation.params["broadcast_dimensions"], x.shape, strict=True))
    aligned = tuple(sizes.get(axis, 1) for axis in range(len(_shape(equation))))
    result = _reshaped(graph, x, aligned)
    return (
        result
        if aligned == _shape(equation)
        else graph.add("Expand", result, _ints(_shape(equation)))
    )


def _slice(graph: Graph, equation: JaxprEqn, x: Value) -> Operand:
    given, axes = equation.params, range(len(x.shape))
    bounds = (
        given["start_indices"],
        given["limit_indices"],
        axes,
        given["strides"] or [1] * len(axes),
    )
    return graph.add("Slice", x, *map(_ints, bounds))


def _split(graph: Graph, equation: JaxprEqn, x: Value) -> list[str]:
    sizes, axis = equation.params["sizes"], int(equation.params["axis"])
    return graph.add_several("Split", len(sizes), x, _ints(sizes), axis=axis)


def _pad(graph: Graph, equation: JaxprEqn, x: Value, fill: Value) -> Operand | list[Operand]:
    before, after, between = np.array(equation.params["padding_config"]).T
    if between.any():
        return _rearranged(graph, equation, x, fill)
    return graph.add("Pad", x, _ints([*before, *after]), fill)


def _rearranged(graph: Graph, equation: JaxprEqn, *values: Value) -> list[Operand]:
    """Any primitive that only moves values: run on their places, it says where each comes from."""
    places, start = [], 0
    for value in values:
        size = math.prod(value.shape)
        places.append(np.arange(start, start + size, dtype=np.int32).reshape(value.shape))
        start += size
    flat = graph.add("Concat", *(_reshaped(graph, value, [-1]) for value in values), axis=0)
    return [graph.add("Gather", flat, sources) for sources in evaluate(equation, *places)]


def _gather(graph: Graph, equation: JaxprEqn, x: Value, indices: Value) -> Operand:
    """Each output's place in `x` is where indices of zero lead, plus its own indices' offset."""
    given, shape = equation.params, _shape(equation)
    axes = list(given["dimension_numbers"].start_index_map)
    places = np.arange(math.prod(x.shape), dtype=np.int32).reshape(x.shape)
    (origins,) = evaluate(equation, places, np.zeros(indices.shape, np.int32), fill_value=0)
    last = (np.array(x.shape) - given["slice_sizes"])[axes]
    strides = np.array([math.prod(x.shape[axis + 1 :]) for axis in axes])

    def locate(indices: jax.Array) -> tuple[jax.Array, jax.Array]:
        starts = jnp.clip(indices.astype(np.int32), 0, last)
        spread = functools.partial(jnp.expand_dims, axis=given["dimension_numbers"].offset_dims)
        inside = jnp.broadcast_to(spread((starts == indices).all(axis=-1)), shape)
        return origins + spread((starts * strides).sum(axis=-1)), inside

    sources, inside = graph.inline(locate, indices)
    taken = graph.add("Gather", _reshaped(graph, x, [-1]), sources)
    if given["mode"] != lax.GatherScatterMode.FILL_OR_DROP:
        return taken
    return _select(
        graph,
        equation,
        inside,
        np.array(given["fill_value"], x.dtype),
        Tensor(taken, shape, x.dtype),
    )


def _dynamic_slice(graph: Graph, equation: JaxprEqn, x: Value, *starts: Value) -> Operand:
    sizes = _ints(equation.params["slice_sizes"])
    (first,) = graph.inline(lambda *each: jnp.clip(jnp.stack(each), 0, x.shape - sizes), *starts)
    start = graph.add("Cast", first, to=TensorProto.INT64)
    return graph.add("Slice", x, start, graph.add("Add", start, sizes))


# Control flow.


def _cond(graph: Graph, equation: JaxprEqn, which: Value, *values: Value) -> list[Operand]:
    """Computes every branch, and chooses among their results."""
    branches = [graph.call(branch, values) for branch in equation.params["branches"]]
    return [_select(graph, equation, which, *cases) for cases in zip(*branches, strict=True)]


def _scan(graph: Graph, equation: JaxprEqn, *values: Value) -> list[Value]:
    """Unrolls the loop."""
    given, body = equation.params, equation.params["jaxpr"]
    # What is scanned over has one axis more outside the body than inside it.
    scanned = [len(v.shape) > inner.ndim for v, inner in zip(values, body.in_avals, strict=True)]
    carries = sum(
        type_of(o).ndim == i.ndim for o, i in zip(equation.outvars, body.out_avals, strict=True)
    )
    first = scanned.count(False)
    fixed, carry, sequences = (
        values[: first - carries],
        values[first - carries : first],
        values[first:],
    )
    order = range(given["length"])[:: -1 if given["reverse"] else 1]
    outputs = {}
    for step in order:
        items = graph.inline(lambda *each, step=step: [x[step] for x in each], *sequences)
        results = graph.call(body, [*fixed, *carry, *items])
        carry, outputs[step] = tuple(results[:carries]), results[carries:]
    columns = zip(*(outputs[step] for step in sorted(outputs)), strict=True)
    return [*carry, *(graph.inline(lambda *each: jnp.stack(each), *c)[0] for c in columns)]


RULES: dict[str, Rule] = {
    **dict.fromkeys(_SAME, _same),
    **dict.fromkeys(_REWRITTEN, _rewritten),
    **dict.fromkeys(("and", "or", "xor", "not"), _logical),
    **dict.fromkeys((f"reduce_{name}" for name in _REDUCTIONS), _reduce),
    **dict.fromkeys(("reduce_and", "reduce_or"), _reduce_truths),
    **dict.fromkeys(("argmax", "argmin"), _arg_extreme),
    **dict.fromkeys(("reduce_window_sum", "reduce_window_max", "reduce_window_min"), _pooling),
    **dict.fromkeys(("reshape", "squeeze"), _reshape),
    **dict.fromkeys(("rev", "stack", "unstack", "tile"), _rearranged),
    **dict.fromkeys(
        ("copy", "stop_gradient", "name", "optimization_barrier", "device_put"),
        lambda graph, equation, *values: list(values),
    ),
    "convert_element_type": lambda graph, eq, x: _cast(graph, x, eq.params["new_dtype"]),
    "transpose": lambda graph, eq, x: _transposed(graph, x, eq.params["permutation"]),
    "concatenate": lambda graph, eq, *xs: graph.add("Concat", *xs, axis=eq.params["dimension"]),
    "rem": lambda graph, eq, x, y: graph.add("Mod", x, y, fmod=1),
    "integer_pow": _integer_pow,
    "round": _round,
    "select_n": _select,
    "cumsum": _cumsum,
    "top_k": _top_k,
    "sort": _sort,
    "dot_general": _dot,
    "conv_general_dilated": _convolution,
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "split": _split,
    "pad": _pad,
    "gather": _gather,
    "dynamic_slice": _dynamic_slice,
    "cond": _cond,
    "scan": _scan,
}
