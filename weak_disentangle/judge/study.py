"""What a study must remember besides its answers: its factors, judges and protocol."""

import contextlib
import copy
import dataclasses
import secrets
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from weak_disentangle import files
from weak_disentangle.errors import UserError, unknown
from weak_disentangle.io.locations import path_from
from weak_disentangle.io.text import fold, tidy
from weak_disentangle.judge.pairfile import fault_of
from weak_disentangle.judge.store import AnswerStore
from weak_disentangle.judgements import questions
from weak_disentangle.judgements.judgements import DIFFERENT, EQUAL, GREATER, LESS, SAME
from weak_disentangle.judgements.paths import Finder
from weak_disentangle.judgements.questions import Prompt
from weak_disentangle.theory.supervision import MAX_FACTORS

VERSION = 1
MAX_NAME = 100  # Characters, of a factor or a judge.
MAX_JUDGES = 500
OVERLAP = 0.1  # Unless another share is stated, once there are several judges.
ANSWERS = {"rank": (GREATER, LESS, EQUAL), "share": (SAME, DIFFERENT)}
Names = str | Sequence[str]


@dataclasses.dataclass(eq=False)
class Factor:
    prompt: Prompt  # With its kind filled in.
    paused: bool | None = None  # None until the page decides: then the command does.
    former: list[str] = dataclasses.field(
        default_factory=list
    )  # Names that a command may still use.
    quotas: dict[str, int] = dataclasses.field(default_factory=dict)  # By judge, where they differ.

    @property
    def name(self) -> str:
        return self.prompt.factor

    @property
    def kind(self) -> str:
        return self.prompt.kind

    @property
    def is_worded(self) -> bool:
        return self.prompt != Prompt(self.name, self.kind)

    @property
    def question(self) -> str:
        if self.prompt.question:
            return self.prompt.question
        if self.prompt.high:
            return f"Which is more like “{self.prompt.high}”?"
        return (
            f"{'Which has more' if self.kind == 'rank' else 'Do they have the same'} {self.name}?"
        )


class Command(NamedTuple):
    """What the command asks of the study."""

    rank: Names = ()
    share: Names = ()
    prompts: Sequence[Prompt] = ()
    judge: str = ""  # The name under which the owner's link starts.
    judges: Names = ()
    quota: int | None = None
    overlap: float | None = None


@dataclasses.dataclass
class StudyPlan:
    """The study's file, less its version."""

    factors: list[Factor] = dataclasses.field(default_factory=list)
    links: dict[str, str] = dataclasses.field(default_factory=dict)  # Each judge's key, by name.
    quota: int | None = None  # Answers from each judge on each factor.
    overlap: float | None = None  # The share of a judge's pairs that go to every judge.
    names: list[str] = dataclasses.field(default_factory=list)  # Used on the owner's link.
    port: int | None = None  # Which the links were made for.
    given: dict[str, Any] = dataclasses.field(default_factory=dict)  # By the last command.


class JudgingStudy:
    """The plan, as the file beside the answers has it and as the command amends it.

    A flag counts when it differs from last time. So the same command undoes no change that was made
    on the page, and a changed command still has its way.
    """

    def __init__(self, store: AnswerStore, command: Command) -> None:
        self._store, self.judge = store, plain_name(command.judge)
        self.path = store.path.with_name(f"{store.path.stem}.study.json")
        self.questions_path = store.path.with_name(f"{store.path.stem}.study-questions.csv")
        self.plan = self._read() if self.path.is_file() else StudyPlan()
        self._changes, self._named = -1, set[str]()
        for kind, names in (("rank", command.rank), ("share", command.share)):
            for name in _listed(names):
                self._name(Prompt(name, kind), reword=False)
        for prompt in command.prompts:
            self._name(prompt, self._is_new(f"question {fold(prompt.factor)}", self._entry(prompt)))
        self._names_all = not self._named
        self.plan.factors = [each for each in self.factors if self._is_wanted(each)]
        if self._is_new("judge", self.judge):
            self.plan.names = []
        for name in _listed(command.judges):
            if self._is_new(f"link {fold(name)}", True):
                self.invite(name, None)
        if self._is_new("quota", command.quota):
            self.set_protocol(command.quota, self.plan.overlap)
        if self._is_new("overlap", command.overlap):
            self.set_protocol(self.plan.quota, command.overlap)

    @property
    def factors(self) -> list[Factor]:
        """Those of the plan, and those that only the file of answers has."""
        if self._changes != self._store.changes:
            self._changes, known = self._store.changes, {fold(f.name) for f in self.plan.factors}
            for name in self._store.judgements.factor_names:
                if fold(name) not in known and (kind := self._kind_in_file(name)):
                    self.plan.factors.append(Factor(Prompt(name, kind)))
        return self.plan.factors

    @property
    def in_turn(self) -> list[Factor]:
        """The factors that are asked about, unless the owner picks one."""
        return [
            factor
            for factor in self.factors
            if factor.paused is False
            or (factor.paused is None and (self._names_all or self._is_named(factor)))
        ]

    @property
    def prompts(self) -> tuple[Prompt, ...]:
        return tuple(factor.prompt for factor in self.factors)

    @property
    def worded(self) -> list[Prompt]:
        return [factor.prompt for factor in self.factors if factor.is_worded]

    @property
    def overlap(self) -> float:
        several = self.plan.links or set(self.plan.names) - {self.judge}
        return (OVERLAP if several else 0.0) if self.plan.overlap is None else self.plan.overlap

    def quota(self, judge: str, factor: Factor) -> int | None:
        return factor.quotas.get(judge, self.plan.quota)

    def get(self, name: str) -> Factor | None:
        """The factor that has this name, or else the one that had it."""
        key = fold(tidy(name))
        now = (each for each in self.factors if fold(each.name) == key)
        earlier = (each for each in self.factors if key in map(fold, each.former))
        return next(now, None) or next(earlier, None)

    def find(self, name: str) -> Factor:
        if not (factor := self.get(name)):
            raise unknown("factor", name, (each.name for each in self.factors))
        return factor

    def judge_with(self, key: str) -> str | None:
        """The judge whose link has this key."""
        links = self.plan.links.copy().items()
        return next((n for n, k in links if secrets.compare_digest(k.encode(), key.encode())), None)

    def spelled(self, judge: str) -> str:
        """A judge's name as the study has it, so that a capital letter makes no second judge."""
        name = plain_name(judge)
        known = (*self.plan.links, self.judge, *self.plan.names)
        return next((each for each in known if fold(each) == fold(name)), name)

    def is_removable(self, factor: Factor) -> bool:
        return not self._is_named(factor) and not self._store.on(factor.name).any()

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        """The changes made in the block count only if they are all sound, and reach the disk."""
        before = copy.deepcopy(self.plan)
        try:
            yield
            self.save()
        except BaseException:
            self.plan = before
            raise

    def put(self, prompt: Prompt, was: str = "") -> None:
        """Adds a factor that takes its turns, or rewords and perhaps renames the one that `was`."""
        old = self.find(was) if was else None
        prompt = self._checked(prompt._replace(kind=old.kind) if old else prompt)
        twin = next((f for f in self.factors if fold(f.name) == fold(prompt.factor)), None)
        if twin and twin is not old:
            raise UserError(
                f"{twin.name!r} is already a factor to {twin.kind}. Choose another name, or edit "
                "that one under Study."
            )
        if not old:
            self._add(Factor(prompt, paused=False))
            return
        before, old.prompt = old.name, prompt
        if before != prompt.factor:
            old.former.append(before)
            self._store.rename(before, prompt.factor)

    def remove(self, name: str) -> None:
        if not self.is_removable(factor := self.find(name)):
            raise UserError(f"{factor.name!r} has answers, or the command names it. Pause it.")
        self.plan.factors.remove(factor)

    def invite(self, judge: str, quotas: Mapping[str, object] | None) -> None:
        """Makes a judge's link, if they have none, and sets their `quotas` by factor."""
        if not (name := self.spelled(judge)):
            raise UserError("A judge needs a name.")
        if name not in self.plan.links and len(self.plan.links) >= MAX_JUDGES:
            raise UserError(f"A study has at most {MAX_JUDGES} judges with links.")
        self.plan.links.setdefault(name, secrets.token_hex(16))
        if quotas is not None:
            for factor in self.factors:
                factor.quotas.pop(name, None)
            for about, count in quotas.items():
                self.find(about).quotas[name] = _quota(count)

    def note_name(self, judge: str) -> None:
        """Remembers a name used on the owner's link, so that the next tab asks who is there."""
        names = self.plan.names
        if names[-1:] != [judge] and (names or judge != self.judge):
            with self.changing():
                self.plan.names = [*(name for name in names if name != judge), judge][-MAX_JUDGES:]

    def set_protocol(self, quota: object, overlap: object) -> None:
        if overlap is not None and not (isinstance(overlap, int | float) and 0 <= overlap <= 1):
            raise UserError(f"The overlap is a share from 0 to 1, such as 0.1, and not {overlap}.")
        self.plan.quota, self.plan.overlap = None if quota is None else _quota(quota), overlap

    def save(self) -> None:
        """Also writes the factors' wording as a file of questions, for `train` to read."""
        entries = [vars(each) | {"prompt": self._entry(each.prompt)} for each in self.factors]
        content = files.to_json({"version": VERSION, **vars(self.plan), "factors": entries})
        try:
            self.path.touch(0o600)  # It holds the links' keys.
            files.write_bytes(self.path, f"{content}\n".encode(), durable=True)
            if worded := self.worded:
                files.write_csv(self.questions_path, questions.COLUMNS, map(self._row, worded))
            else:
                self.questions_path.unlink(missing_ok=True)
        except OSError as error:
            raise fault_of(self.path, error) from None

    @property
    def is_plain(self) -> bool:
        """Whether the command and the answers say it all, so that no file is needed."""
        flags = self.plan.given.keys() - {"judge"}
        return not flags and not self.path.exists()

    def _is_new(self, flag: str, value: object) -> bool:
        """Whether the command gives a value, and another than it gave last."""
        if value is None or self.plan.given.get(flag) == value:
            return False
        self.plan.given[flag] = value
        return True

    def _is_named(self, factor: Factor) -> bool:
        return not self._named.isdisjoint(map(fold, (factor.name, *factor.former)))

    def _is_wanted(self, factor: Factor) -> bool:
        """A name that was once mistyped in a command does not linger."""
        touched = factor.paused is not None or factor.is_worded or bool(factor.former)
        return touched or not self.is_removable(factor)

    def _name(self, prompt: Prompt, reword: bool) -> None:
        """Takes up a factor that the command names."""
        name = plain_name(prompt.factor)
        old = next((f for f in self.plan.factors if fold(f.name) == fold(name)), None)
        old = old or next((f for f in self.plan.factors if fold(name) in map(fold, f.former)), None)
        name = old.name if old else name
        in_file = self._kind_in_file(name)
        settled = old and (self._is_named(old) or in_file)
        had = "rank" if in_file == "rank" else old.kind if old and settled else ""
        if had and prompt.kind and had != prompt.kind:
            raise UserError(
                f"{name!r} is already a factor to {had}. Choose another name to {prompt.kind}."
            )
        kind = prompt.kind or (old.kind if old else "") or in_file or "rank"
        spellings = {fold(each): each for each in self._store.judgements.factor_names}
        words = old.prompt if old and not reword else prompt
        words = self._checked(words._replace(factor=spellings.get(fold(name), name), kind=kind))
        if old:
            old.prompt = words
        else:
            self._add(Factor(words))
        self._named.add(fold(name))

    def _add(self, factor: Factor) -> None:
        names = (
            factor.name,
            *(f.name for f in self.plan.factors),
            *self._store.judgements.factor_names,
        )
        if len(set(map(fold, names))) > MAX_FACTORS:
            raise UserError(
                f"A file has at most {MAX_FACTORS} factors. Start another for {factor.name!r}."
            )
        self.plan.factors.append(factor)

    def _checked(self, prompt: Prompt) -> Prompt:
        prompt = prompt._replace(factor=plain_name(prompt.factor))
        if fault := prompt.fault():
            raise UserError(f"{fault[0].upper()}{fault[1:]}.")
        if "+" in prompt.factor:
            raise UserError(
                f"A factor cannot be called {prompt.factor!r}: in the file, + joins two names."
            )
        return prompt

    def _kind_in_file(self, name: str) -> str:
        said = self._store.judgements.relations[self._store.on(name)]
        return next((kind for kind in ANSWERS if np.isin(said, ANSWERS[kind]).any()), "")

    def _entry(self, prompt: Prompt) -> dict[str, Any]:
        """With the examples' paths from the study's folder, which may then move."""
        ends = {"low_images": prompt.low_images, "high_images": prompt.high_images}
        folder = self.path.parent
        return prompt._asdict() | {k: [path_from(folder, p) for p in v] for k, v in ends.items()}

    def _row(self, prompt: Prompt) -> list[str]:
        entry = self._entry(prompt)
        entry |= {f"{end}_image": "|".join(entry[f"{end}_images"]) for end in ("low", "high")}
        return [entry[column] for column in questions.COLUMNS]

    def _read(self) -> StudyPlan:
        if not self.path.stat().st_size:  # A kill came between its making and its first content.
            return StudyPlan()
        saved, finder = files.read_json(self.path), Finder()

        def prompt(entry: dict[str, Any]) -> Prompt:
            for end in ("low_images", "high_images"):
                found = {name: finder.find(str(self.path.parent), name) for name in entry[end]}
                if lost := [name for name, path in found.items() if not path]:
                    raise UserError(
                        f"{self.path} names the example image {lost[0]}, which is gone. Put it "
                        "back, or take the examples of both ends out of that file."
                    )
                entry[end] = tuple(found.values())
            return Prompt(**entry)

        try:
            if saved.pop("version") > VERSION:
                raise UserError(f"{self.path} is from a newer weak-disentangle. Upgrade it.")
            factors = [
                Factor(**each | {"prompt": prompt(each["prompt"])}) for each in saved["factors"]
            ]
            return StudyPlan(**saved | {"factors": factors})
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f"{self.path} is damaged ({error}). Restore it, or delete it: the answers are "
                "safe, but wording, links and quotas must then be set again."
            ) from None


def plain_name(text: str) -> str:
    """A factor's or a judge's name as it is written to the file."""
    name = tidy(text)
    if len(name) > MAX_NAME or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise UserError(f"A name must be plain text of at most {MAX_NAME} characters.")
    return name


def _listed(names: Names) -> list[str]:
    return list(filter(str.strip, names.split(",") if isinstance(names, str) else names))


def _quota(count: object) -> int:
    if isinstance(count, bool) or not isinstance(count, int) or not 0 <= count <= 10**6:
        raise UserError(f"A quota is a whole number of answers up to a million, and not {count}.")
    return count
