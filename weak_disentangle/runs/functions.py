"""A trained model as pure JAX functions of its parameters."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import Var

from weak_disentangle.methods.base import Learner, State, Task
from weak_disentangle.runs.checkpoints import name_of

Params = dict[str, jax.Array]
Function = Callable[[Params, jax.Array], jax.Array]


class PureModel(NamedTuple):
    """Each function takes `params` and an array, and works under `jit`, `grad` and `vmap`.

    Attributes:
      params: by name, the float arrays that the functions read. An optimiser's are left out.
      encode: floats (n, H, W, C) in [0, 1], or a backbone's features (n, 1, 1, D) -> (n, codes).
      generate: (n, latents) -> (n, H, W, C) in [0, 1]. Like the next two, None if there is none.
      infer: images -> (n, latents).
      uncertainty: as `encode`, giving each code's standard deviation.
    """

    params: Params
    encode: Function
    generate: Function | None
    infer: Function | None
    uncertainty: Function | None


def pure_model(learner: Learner, state: State, task: Task) -> PureModel:
    named, structure = jax.tree.flatten_with_path(state)
    leaves = {name_of(path) or "weights": jnp.asarray(leaf) for path, leaf in named}
    read: set[str] = set()

    def purify(function: Callable, shape: tuple[int, ...]) -> Function:
        traced = jax.make_jaxpr(function)(state, jnp.zeros((1, *shape))).jaxpr
        uses = [*traced.outvars, *(v for equation in traced.eqns for v in equation.invars)]
        used = {v for v in uses if isinstance(v, Var)}
        read.update(name for name, v in zip(leaves, traced.invars, strict=False) if v in used)

        def call(params: Params, x: jax.Array) -> jax.Array:
            whole = jax.tree.unflatten(structure, [params.get(k, v) for k, v in leaves.items()])
            with jax.default_matmul_precision("float32"):
                return function(whole, jnp.asarray(x, jnp.float32))

        return call

    functions = (
        purify(learner.encode, task.image_shape),
        learner.generate and purify(learner.generate, (len(task.latent_owners),)),
        learner.infer and purify(learner.infer, task.image_shape),
        learner.uncertainty and purify(learner.uncertainty, task.image_shape),
    )
    params = {
        k: v for k, v in leaves.items() if k in read and jnp.issubdtype(v.dtype, jnp.floating)
    }
    return PureModel(params, *functions)
