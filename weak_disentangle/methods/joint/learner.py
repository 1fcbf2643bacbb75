"""Training: the two conditionals descend the objective while the critics ascend their bounds."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from weak_disentangle.datasets.builtin import banana
from weak_disentangle.methods.base import Config, Learner, Losses, Task
from weak_disentangle.methods.joint import objective
from weak_disentangle.methods.joint.bounds import BOUNDS
from weak_disentangle.methods.joint.inputs import latent_shape
from weak_disentangle.methods.joint.objective import FAMILIES, Conditional
from weak_disentangle.methods.network import Network, style_of
from weak_disentangle.networks.critics import PatchCritic, RatioCritic
from weak_disentangle.networks.translators import ToCodes, ToImages, Translator

DIRECTIONS = {"both": ("reverse", "forward"), "reverse": ("reverse",), "forward": ("forward",)}
_NAMES = {"reverse": ("nell", "latent"), "forward": ("nelp", "observed")}  # Of the losses.


class Modules(NamedTuple):
    """A conditional's network gives its location, and a factor on its configured scale."""

    posterior: nn.Module
    likelihood: nn.Module
    critics: dict[str, nn.Module]  # By direction: T_α(z; x) and T_β(x; z).


class JointState(NamedTuple):
    conditionals: dict[str, Network]  # "posterior" and "likelihood".
    critics: dict[str, Network]
    average: dict[str, Any]  # Of the conditionals' recent weights: what is used after training.
    units: jax.Array  # (2, ...) the prior's centre and spread. Networks see z in these units.


@dataclasses.dataclass(frozen=True)
class JointMatching:
    modules: Modules
    x_shape: tuple[int, ...]
    z_shape: tuple[int, ...]
    config: Config

    def learner(self) -> Learner:
        return Learner(self.init, self.step, self.encode, self.generate)

    def init(self, key: jax.Array) -> JointState:
        options, modules, keys = self.config.joint, self.modules, jax.random.split(key, 4)
        x, z = jnp.zeros((1, *self.x_shape)), jnp.zeros((1, *self.z_shape))
        conditionals = {
            "posterior": Network.create(modules.posterior, keys[0], x),
            "likelihood": Network.create(modules.likelihood, keys[1], z),
        }
        examples = {"reverse": (keys[2], z[None], x), "forward": (keys[3], x[None], z)}
        critics = {
            way: Network.create(modules.critics[way], *examples[way])
            for way in DIRECTIONS[options.directions]
            if not (options.known_density and way == "reverse")
        }
        return JointState(conditionals, critics, _params(conditionals), jnp.concatenate([z, z + 1]))

    def step(self, state: JointState, batch: Any, key: jax.Array) -> tuple[JointState, Losses]:
        x, inputs, (rows_key, key) = batch["none"].x[0], batch["inputs"], jax.random.split(key)
        rows = jax.random.randint(rows_key, (len(x),), 0, len(inputs["prior"]))
        state = state._replace(units=inputs["units"])
        z = (inputs["prior"][rows] - state.units[0]) / state.units[1]
        z = z / 255 if inputs["prior"].dtype == jnp.uint8 else z
        gradient = jax.grad(self.loss, has_aux=True)
        gradients, terms = gradient(_params(state.conditionals), state, x, z, key)
        critics = {}
        losses: Losses = {}
        for way, (cycle, divergence, drawn) in terms.items():
            cycle_name, name = _NAMES[way]
            losses |= {cycle_name: cycle, f"{name}_divergence": divergence}
            if way in state.critics:
                given, real = (x, z) if way == "reverse" else (z, x)
                critics[way], losses[f"{name}_bound"] = self.update_critic(
                    way, state.critics[way], jnp.stack([drawn, real]), given
                )
        rate = self.config.optimizer.learning_rate
        moved = {k: net.descend(gradients[k], rate) for k, net in state.conditionals.items()}
        # Adversarial weights circle their optimum, so their average lies nearer to it.
        done = moved["posterior"].moments.count
        share = jnp.maximum(1 - self.config.joint.averaging, 10 / (9 + done))
        average = optax.incremental_update(_params(moved), state.average, share)
        return JointState(moved, critics, average, state.units), losses

    def loss(
        self, params: dict[str, Any], state: JointState, x: jax.Array, z: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, dict[str, objective.Terms]]:
        """What θ and φ minimise while the critics stand still."""
        options = self.config.joint
        q, p = self.conditional("posterior", params), self.conditional("likelihood", params)
        critics: dict[str, objective.Critic] = {
            way: functools.partial(self.log_ratio, way, net) for way, net in state.critics.items()
        }
        if options.known_density:
            critics["reverse"] = objective.exact_critic(q, lambda z: _log_prior(z, *state.units))
        ways, keys = {"reverse": (x, q, p), "forward": (z, p, q)}, jax.random.split(key)
        terms = {
            way: objective.direction(*ways[way], critics[way], keys[i], options)
            for i, way in enumerate(DIRECTIONS[options.directions])
        }
        return jnp.stack([one.loss(options) for one in terms.values()]).sum(), terms

    def update_critic(
        self, way: str, critic: Network, judged: jax.Array, given: jax.Array
    ) -> tuple[Network, jax.Array]:
        """`judged` (2, B, ...) holds the conditional's samples, then independent real ones."""
        divergence, optimizer = BOUNDS[self.config.joint.bound], self.config.optimizer

        def loss(params: Any) -> tuple[jax.Array, Network]:
            output, moved = critic.forward(self.modules.critics[way], params, judged, given)
            return -divergence.bound(*divergence.log_ratio(output)), moved

        (value, moved), gradients = jax.value_and_grad(loss, has_aux=True)(critic.params)
        return moved.descend(gradients, optimizer.learning_rate * optimizer.multiplier), -value

    def log_ratio(self, way: str, critic: Network, judged: Any, given: Any) -> jax.Array:
        output = critic.apply(self.modules.critics[way], judged, given)
        return BOUNDS[self.config.joint.bound].log_ratio(output)

    def conditional(self, name: str, params: dict[str, Any]) -> Conditional:
        options = self.config.joint
        if (scale := getattr(options, f"{name}_scale")) is None:
            # So that a sum over more pixels does not drown the prior.
            scale = 0.02 * math.sqrt(1 if options.per_coordinate else math.prod(self.x_shape))

        def parameters(given: jax.Array) -> tuple[jax.Array, jax.Array]:
            location, factor = getattr(self.modules, name).apply({"params": params[name]}, given)
            return location, scale if options.degenerate else scale * factor

        return Conditional(FAMILIES[getattr(options, name)], parameters)

    def encode(self, state: JointState, x: jax.Array) -> jax.Array:
        """m(x), as (n, codes). An image's pixels are its codes."""
        z = self.conditional("posterior", state.average).parameters(x)[0]
        z = z.clip(0, 1) if len(self.z_shape) == 3 else z
        return (state.units[0] + state.units[1] * z).reshape(len(x), -1)

    def generate(self, state: JointState, z: jax.Array) -> jax.Array:
        """μ(z), for z as the prior's samples are."""
        z = (z.reshape(-1, *self.z_shape) - state.units[0]) / state.units[1]
        return self.conditional("likelihood", state.average).parameters(z)[0].clip(0, 1)


def build(task: Task, config: Config) -> Learner:
    x_shape, z_shape = task.image_shape, latent_shape(task.inputs)
    style, width, options = style_of(config), config.model.width, config.joint
    if len(z_shape) == 3:
        there, back = (Translator(style, width, options.blocks, s[-1]) for s in (z_shape, x_shape))
        modules = Modules(
            there, back, dict.fromkeys(_NAMES, PatchCritic(style, width, options.blind))
        )
    else:
        modules = Modules(
            ToCodes(style, width, z_shape[0]),
            ToImages(style, width, x_shape),
            dict.fromkeys(_NAMES, RatioCritic(style, width, options.blind)),
        )
    return JointMatching(modules, x_shape, z_shape, config).learner()


def _params(networks: dict[str, Network]) -> dict[str, Any]:
    return {name: network.params for name, network in networks.items()}


def _log_prior(z: jax.Array, centre: jax.Array, spread: jax.Array) -> jax.Array:
    return jnp.log(spread).sum() + banana.log_density(centre + spread * z)
