"""Writes a JAX function as an ONNX model, by walking the primitives that it is traced to.

The function is traced for one input, which makes every shape a constant, and ONNX's Scan repeats it
over a batch of any size. Whatever depends on the weights alone is computed here, once.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, cast

import jax
import numpy as np
import onnx
from jax.extend import core
from onnx import helper, numpy_helper

from weak_disentangle.errors import UserError

OPSET = 18
MAX_BYTES = 2_000_000_000  # One file is one protocol buffer, which holds under 2 GiB.
_IR_VERSION = 8  # The oldest that has that opset, so that older runtimes can read the file.
_CALLS = {  # Primitives that only wrap a function, and the parameter that holds it.
    "jit": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "remat2": "jaxpr",
    "checkpoint": "jaxpr",
}


@dataclasses.dataclass(frozen=True)
class Tensor:
    """A value that depends on the input."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype


Value: TypeAlias = Tensor | np.ndarray | jax.Array  # An array is a constant.
Operand: TypeAlias = str | Value  # Text is the name of a node's output.
# Given the graph, an equation and its operands, adds nodes and gives the outputs.
Rule: TypeAlias = Callable[..., Operand | Sequence[Operand]]


class Graph:
    """The nodes and constants so far."""

    def __init__(self, rules: Mapping[str, Rule]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._rules = rules
        self._names: dict[int, tuple[str, Value]] = {}  # By id; holding the array reserves its id.

    def add(self, operator: str, *operands: Operand, **attributes: object) -> str:
        """Adds a node with one output, and gives that output's name."""
        return self.add_several(operator, 1, *operands, **attributes)[0]

    def add_several(
        self, operator: str, outputs: int, *operands: Operand, **attributes: object
    ) -> list[str]:
        names = [f"{operator}_{len(self.nodes)}_{i}" for i in range(outputs)]
        inputs = list(map(self._name, operands))
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))  # type: ignore[arg-type]
        return names

    def inline(self, function: Callable[..., object], *values: Value) -> list[Value]:
        """The outputs of a JAX function of `values`."""
        traced = jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(v.shape, v.dtype) for v in values))
        return self.call(traced, values)

    def call(self, function: core.ClosedJaxpr | core.Jaxpr, values: Sequence[Value]) -> list[Value]:
        jaxpr = cast(core.Jaxpr, getattr(function, "jaxpr", function))
        constants = getattr(function, "consts", ())
        known: dict[core.Var, Value] = dict(zip(jaxpr.invars, values, strict=True))
        known.update(zip(jaxpr.constvars, constants, strict=True))

        def read(atom: core.Var | core.Literal) -> Value:
            if isinstance(atom, core.Literal):
                return np.asarray(atom.val, type_of(atom).dtype)
            return known[atom]

        for equation in _needed(jaxpr):
            outputs = self._apply(equation, list(map(read, equation.invars)))
            for variable, output in zip(equation.outvars, outputs, strict=True):
                shape, dtype = type_of(variable).shape, type_of(variable).dtype
                known[variable] = (
                    Tensor(output, shape, dtype) if isinstance(output, str) else output
                )
        return list(map(read, jaxpr.outvars))

    def _apply(self, equation: core.JaxprEqn, values: list[Value]) -> Sequence[Operand]:
        name = equation.primitive.name
        if name in _CALLS:
            return self.call(equation.params[_CALLS[name]], values)
        if not any(isinstance(value, Tensor) for value in values):
            return evaluate(equation, *values)
        if name not in self._rules:
            raise unsupported(f"the JAX operation `{name}`")
        outputs = self._rules[name](self, equation, *values)
        return outputs if isinstance(outputs, list) else [cast(Operand, outputs)]

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str | Tensor):
            return operand if isinstance(operand, str) else operand.name
        if id(operand) not in self._names:
            name = f"constant_{len(self.constants)}"
            self.constants.append(
                numpy_helper.from_array(np.asarray(operand, carried(operand.dtype)), name)
            )
            self._names[id(operand)] = name, operand
        return self._names[id(operand)][0]


def carried(dtype: np.dtype) -> np.dtype:
    """The type that the file uses. Runtimes lack most operators for 16-bit floats."""
    return np.dtype(np.float32) if jax.dtypes.issubdtype(dtype, np.floating) else np.dtype(dtype)


def evaluate(equation: core.JaxprEqn, *arrays: Value, **changed: object) -> list[jax.Array]:
    outputs = equation.primitive.bind(*arrays, **{**equation.params, **changed})
    return list(outputs) if equation.primitive.multiple_results else [outputs]


def unsupported(what: str) -> UserError:
    return UserError(
        f"This encoder uses {what}, which `export` cannot write as ONNX. "
        "Write that step with other operations, or use `encode`."
    )


def convert(
    function: Callable[..., Sequence[jax.Array]],
    weights: object,
    inputs: Mapping[str, Sequence[int]],
    outputs: Sequence[str],
    rules: Mapping[str, Rule],
) -> onnx.ModelProto:
    """`function(weights, *inputs)`, for float32 inputs (n, *shape) and outputs (n, ...)."""
    leaves, structure = jax.tree.flatten(weights)
    if (size := sum(leaf.nbytes for leaf in leaves)) > MAX_BYTES:
        raise UserError(
            f"This encoder's weights take {size / 1e9:.1f} GB, and one ONNX file holds "
            f"{MAX_BYTES / 1e9:.0f}. Train with a smaller backbone."
        )

    def of_one(*values: jax.Array) -> list[jax.Array]:
        batches = [value[None] for value in values[len(leaves) :]]
        results = function(jax.tree.unflatten(structure, values[: len(leaves)]), *batches)
        return [result[0].astype(np.float32) for result in results]

    graph = Graph(rules)
    one = [Tensor(f"one_of_{name}", tuple(s), np.dtype(np.float32)) for name, s in inputs.items()]
    results = graph.inline(of_one, *leaves, *one)
    body = helper.make_graph(
        outputs=[_described(graph.add("Identity", each), each.shape) for each in results],
        inputs=[_described(each.name, each.shape) for each in one],
        nodes=graph.nodes,
        initializer=graph.constants,
        name="one_image",
    )
    whole = helper.make_graph(
        [helper.make_node("Scan", list(inputs), outputs, body=body, num_scan_inputs=len(inputs))],
        "encoder",
        [_described(name, ("n", *shape)) for name, shape in inputs.items()],
        [_described(name, ("n", *r.shape)) for name, r in zip(outputs, results, strict=True)],
    )
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(whole, opset_imports=opsets, ir_version=_IR_VERSION)


def _described(name: str, shape: Sequence[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def type_of(atom: core.Var | core.Literal) -> jax.core.ShapedArray:
    return cast(jax.core.ShapedArray, atom.aval)


def _needed(jaxpr: core.Jaxpr) -> list[core.JaxprEqn]:
    """The equations that the outputs depend on, in order."""
    live = {atom for atom in jaxpr.outvars if isinstance(atom, core.Var)}
    kept = []
    for equation in reversed(jaxpr.eqns):
        if live.intersection(equation.outvars):
            kept.append(equation)
            live.update(atom for atom in equation.invars if isinstance(atom, core.Var))
    return kept[::-1]
