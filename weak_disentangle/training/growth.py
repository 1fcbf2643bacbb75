"""Each distinct model is trained once, however a sweep spells it and however the sweep grows."""

import contextlib
import dataclasses
import functools
from collections.abc import Hashable, Sequence
from types import SimpleNamespace

import jax
import jax.numpy as jnp

from weak_disentangle.engine.members import Member, as_attributes
from weak_disentangle.engine.memory import blank_batch
from weak_disentangle.errors import UserError, warn
from weak_disentangle.settings.fields import Fields
from weak_disentangle.training.planning import by_driver

_IN_THE_TASK = {"model.codes", "model.codes_per_factor", "model.nuisance_latents"}


def reconcile(asked: Sequence[Member], recorded: Sequence[Member] = ()) -> list[Member]:
    """`asked` without repeats, and under the ids that the same models have in the folder."""
    swept = frozenset(name for member in (*asked, *recorded) for name in member.settings)
    by_id = {member.id: member for member in recorded}
    fitted = set(by_driver([*asked, *recorded]).fitted)
    ignored = functools.cache(lambda member: _ignored(member, swept, member not in fitted))

    def essence(member: Member) -> Hashable:
        kept = {k: v for k, v in member.fields.items() if k not in ignored(member) | _IN_THE_TASK}
        # A fit's recorded task has the codes that the data called for, which `asked` cannot know.
        return None if member in fitted else member.task, frozenset(kept.items())

    known = {essence(member): member.id for member in reversed(recorded)}
    members: dict[str, Member] = {}
    for member in asked:
        if member.id not in by_id:
            id = known.setdefault(essence(member), member.id)
        elif essence(by_id[member.id]) == essence(member):
            id = member.id
        else:
            raise UserError(
                f"The folder holds another run: its {member.id} has other settings. "
                "It is untouched. Choose another --workdir."
            )
        settings = {k: v for k, v in member.settings.items() if k not in ignored(member)}
        members.setdefault(id, dataclasses.replace(member, id=id, settings=settings))
    if repeats := len(asked) - len(members):
        idle = sorted({name for member in asked for name in ignored(member)})
        warn(
            f"{repeats} of {len(asked)} members differ from another only in what their method "
            f"ignores ({', '.join(idle) or 'spelling'}). Each model is trained once."
        )
    return list(members.values())


def _ignored(member: Member, swept: frozenset[str], has_steps: bool) -> frozenset[str]:
    """Those of the `swept` fields that make no difference to this member."""
    method, foreign = member.method, swept - member.fields.keys()
    sections = {"model", "optimizer"}
    # Otherwise code that is never traced may read its options.
    if has_steps and not method.settle and not method.score:
        sections |= set(method.options)
    doubtful = {name for name in swept - foreign if name.partition(".")[0] in sections}
    doubtful -= _IN_THE_TASK
    if not has_steps or not doubtful:
        return foreign | doubtful
    return foreign | _unread(_Tracing(member.shape, member), frozenset(doubtful))


@dataclasses.dataclass(frozen=True)
class _Tracing:
    """A member that stands for all of its shape: a method cannot branch on their values."""

    shape: Hashable
    member: Member = dataclasses.field(compare=False)


class _AllRead(BaseException):
    """Ends a trace early. No `except Exception` of a method's catches it."""


@functools.lru_cache(maxsize=256)
def _unread(tracing: _Tracing, names: frozenset[str]) -> frozenset[str]:
    """Traces a member's functions, and watches which of `names` they never look up."""
    member, unread = tracing.member, set(names)

    def watched(section: SimpleNamespace, prefix: str) -> SimpleNamespace:
        class Watched(SimpleNamespace):
            def __getattribute__(self, field: str) -> object:
                read = vars(section) if field == "__dict__" else [field]
                unread.difference_update(prefix + name for name in read)
                if not unread:
                    raise _AllRead
                return super().__getattribute__(field)

        return Watched(**vars(section))

    def use(values: Fields) -> None:
        config = as_attributes(dict(member.shape.fields) | values | {"precision": "float32"})
        for name in {name.partition(".")[0] for name in names}:
            setattr(config, name, watched(getattr(config, name), f"{name}."))
        task, key = member.task, jax.random.key(0)
        learner = member.method.build(task, config)
        assert learner.init and learner.step
        state, _ = learner.step(learner.init(key), blank_batch(member), key)
        for function in (learner.encode, learner.infer, learner.uncertainty):
            if function:
                function(state, jnp.zeros((1, *task.image_shape)))
        if learner.generate:
            learner.generate(state, jnp.zeros((1, len(task.latent_owners))))

    with contextlib.suppress(_AllRead):
        jax.eval_shape(use, member.values)
    return frozenset(unread)
