"""Joint matching as `--config.method` names it: its options, and what it refuses."""

from weak_disentangle.errors import UserError
from weak_disentangle.methods.base import Config, Limits, Method, Task
from weak_disentangle.methods.joint import inputs, learner, results
from weak_disentangle.methods.joint.bounds import BOUNDS, GENERATOR_LOSSES
from weak_disentangle.methods.joint.objective import FAMILIES

OPTIONS = {
    "prior": inputs.BANANA,
    "likelihood": "gaussian",
    "likelihood_scale": float,  # Unset, it grows with the images.
    "posterior": "gaussian",
    "posterior_scale": 0.1,
    "degenerate": False,
    "directions": "both",
    "bound": "gan",
    "generator_loss": "kl",
    "blind": False,
    "known_density": False,
    "cycle_weight": 1.0,
    "critic_weight": 1.0,
    "per_coordinate": False,
    "averaging": 0.995,
    "blocks": 2,
}
LIMITS: Limits = {
    "joint.likelihood": tuple(FAMILIES),
    "joint.posterior": tuple(FAMILIES),
    "joint.directions": tuple(learner.DIRECTIONS),
    "joint.bound": tuple(BOUNDS),
    "joint.generator_loss": tuple(GENERATOR_LOSSES),
    "joint.likelihood_scale": (1e-3, 1000),
    "joint.posterior_scale": (1e-3, 1000),
    "joint.cycle_weight": (0, 10**6),
    "joint.critic_weight": (0, 10**6),
    "joint.averaging": (0, 1),
    "joint.blocks": (0, 16),
}


def check(task: Task, config: Config) -> None:
    options = config.joint
    if task.kinds != ("none",):
        raise UserError(
            "Joint matching learns from unpaired samples, and from no pairs or labels. "
            "Use the config `joint_matching` or `cyclegan`."
        )
    if options.known_density and "is_banana" not in dict(task.inputs):
        raise UserError(
            "The VAE needs the prior's density, and only the banana's is known. "
            "With samples of your own, use the baseline avb."
        )
    if options.known_density and options.degenerate:
        raise UserError("A degenerate posterior has no density. Unset joint.known_density.")


METHOD = Method(
    learner.build,
    {"joint": OPTIONS},
    aligned=False,
    check=check,
    limits=LIMITS,
    inputs=inputs.load_inputs,
    sources={"joint.prior": (inputs.BANANA,)},
    codes=inputs.count_codes,
    readout=results.readout,
    score=results.score,
    show=results.show,
)
