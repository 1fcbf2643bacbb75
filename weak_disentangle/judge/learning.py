"""Keeps a `Probe` up to date in the background, so that no key waits for a pair to be chosen."""

import contextlib
import functools
import itertools
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from weak_disentangle import backbones, files
from weak_disentangle.backbones import thumbnail
from weak_disentangle.errors import UserError, warn
from weak_disentangle.io.text import some
from weak_disentangle.judge.gallery import Gallery
from weak_disentangle.judge.options import Options
from weak_disentangle.judgements.judgements import SKIP, Judgements
from weak_disentangle.judgements.questions import Prompt
from weak_disentangle.probe import choosing
from weak_disentangle.probe.choosing import Pair
from weak_disentangle.probe.contrast.asking import GroupPairs
from weak_disentangle.probe.probe import Probe

FIRST_STAGE = 400  # Images that the first probe knows. Each stage has four times as many.
_BATCH = 16
_SURVEYED = 16  # Images that are opened first, to see whether the folder has deep ones.
_LONGEST_REST = 2.0  # Seconds between two plans.
_SKIPS = 50  # The latest skips, which steer the choice away from pairs like them.


class Preparation(TypedDict):
    done: int
    total: int
    fault: str | None


class Standing(NamedTuple):
    """All that the choice of pairs depends on, at one moment. Images are the gallery's numbers."""

    judgements: Judgements
    prompts: Sequence[Prompt]
    held: Sequence[tuple[str, Pair]] = ()  # Asked and not yet answered, each with its factor.


class Stage(NamedTuple):
    """A probe of the images that have features so far."""

    probe: Probe
    images: np.ndarray  # (n,) the gallery's number of each of the probe's images.
    rows: np.ndarray  # (N,) the probe's image of each number, or -1.
    askable: np.ndarray  # (n,) bool: not an example from outside the folder.

    def choose(self, name: str, now: Standing, rng: np.random.Generator) -> Iterator[Pair]:
        """`Probe.choose`, in the gallery's numbers. Nothing while it knows too little."""
        if not self.probe.can_choose(name):
            return
        rows = now.judgements.with_factors([name])
        skipped = rows.images[rows.factors[:, 0] & (rows.relations == SKIP)][-_SKIPS:].tolist()
        waiting = [*skipped, *(pair for factor, pair in now.held if factor == name)]
        open_ = self.rows[np.array(waiting, int).reshape(-1, 2)]
        images = np.flatnonzero(self.askable & ~np.isin(self.images, rows.excluded))
        for a, b in self.probe.choose(name, images, open_[(open_ >= 0).all(axis=1)], rng):
            yield int(self.images[a]), int(self.images[b])


class Learning:
    """Features come in stages, each a random sample that holds the one before.

    Random pairs are drawn from the stage that is done or first to be. So they are fair, and the
    probe can use them long before a large folder has been read.
    """

    def __init__(
        self,
        gallery: Gallery,
        options: Options,
        prompts: Sequence[Prompt],
        between: str | None = None,
        within: str | None = None,
    ) -> None:
        _examples(prompts, gallery)  # Those outside the folder get their rows of the table.
        self.gallery, self.options, self.table = gallery, options, gallery.table()
        self.groups = GroupPairs(self.table, between, within) if between or within else None
        self.preparation = Preparation(done=0, total=len(gallery), fault=None)
        self._order = np.random.default_rng(0).permutation(len(gallery))  # Cached, next time.
        self._pool = self._order[:FIRST_STAGE]
        self._stage: Stage | None = None
        self._of_groups: Iterator[Pair] = iter(())
        self._plans: dict[str, list[Pair]] = {}
        self._stale: dict[str, None] = {}  # Factors whose plans are out of date, the longest first.
        self._fitting, self._changed = threading.Lock(), threading.Condition()
        self._closed = self._failed = False
        if options.backbone or options.features:  # A mistake is found at once.
            self.backbone.check(gallery.paths, self.table.names[: len(gallery)])
        if (worded := [each.factor for each in prompts if each.low]) and not self.reads_text:
            warn(
                f"This backbone reads no text, so the words for {some(worded)} only label the "
                f"questions. To learn from them, pass --backbone={backbones.WITH_TEXT}."
            )

    @functools.cached_property
    def backbone(self) -> backbones.Backbone:
        """The default one may have to be downloaded, which the page does not wait for."""
        how = self.gallery.preprocessing(self._order[:_SURVEYED].tolist(), thumbnail.SIZE)
        name, features = self.options.backbone_name, self.options.fields.get("features")
        return backbones.choose(name, features, how, encoding=self.options.encoding)

    @property
    def reads_text(self) -> bool:
        if self.options.backbone or self.options.features:
            return self.backbone.text is not None
        return self.options.backbone_name == backbones.WITH_TEXT

    def read_images(self, standing: Callable[[], Standing]) -> Iterator[int]:
        """Computes all features, judged images' first. Yields how many images each batch had."""
        total, size, images = len(self.gallery), FIRST_STAGE, list[int]()
        blocks, unread = self.backbone.blocks, np.ones(len(self.table), bool)
        files.cache_dir().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=files.cache_dir()) as file:  # They may not fit in memory.
            while unread.any():
                now, outside = standing(), np.arange(total, len(unread))
                named = np.append(now.judgements.images, _examples(now.prompts, self.gallery))
                wanted = np.unique(np.concatenate([self._order[:size], named, outside]))
                wanted = wanted[unread[wanted]]
                for start in range(0, len(wanted), _BATCH):
                    batch = wanted[start : start + _BATCH]
                    numbers, values = self.features_of(batch.tolist())
                    file.write(values.tobytes())
                    images += numbers
                    unread[batch] = False
                    self.preparation["done"] = min(total - int(unread[:total].sum()), total - 1)
                    yield len(batch)
                file.flush()
                features = np.memmap(file, np.float32, "r").reshape(len(images), -1)
                file.seek(0, 2)
                rows, now = np.full(len(unread), -1), standing()
                rows[images] = np.arange(len(images))
                known = now.judgements.renumbered(rows), self.table.take(np.array(images))
                probe = Probe.fit(features, blocks, *known, text=self.backbone.text)
                with self._fitting:
                    self._stage = Stage(probe, np.array(images), rows, np.less(images, total))
                self._pool = self._order[:size] if unread.any() else self._order
                self.preparation["done"], size = total - int(unread[:total].sum()), 4 * size
                self.replan(*(prompt.factor for prompt in now.prompts))

    def do_without_features(self) -> None:
        """Random pairs are then drawn from all the images."""
        self._pool = self._order

    def features_of(self, images: list[int]) -> tuple[list[int], np.ndarray]:
        """Those of the images that can be read, and their (n, width) features."""

        def extract(numbers: list[int]) -> tuple[list[int], np.ndarray]:
            paths, names = map(self.gallery.path, numbers), map(self.gallery.name, numbers)
            return numbers, self.backbone.features(list(paths), list(names), progress=False)

        try:
            return extract(images)
        except (UserError, OSError):  # Only now are files opened to see which cannot be read.
            return extract(list(filter(self.gallery.usable, images)))

    def fitted(self, now: Standing) -> Stage | None:
        """The latest stage, refitted. None until the first has its features."""
        with self._fitting:
            if stage := self._stage:
                prompts = [self._readable(prompt, stage) for prompt in now.prompts]
                probe = stage.probe.refit(now.judgements.renumbered(stage.rows), prompts)
                self._stage = stage._replace(probe=probe)
            return self._stage

    def check(self, prompt: Prompt) -> None:
        """Refuses ends that the backbone cannot read, if it is there to say so."""
        if stage := self._stage:
            stage.probe.describe([self._readable(prompt, stage)])

    def how_to_ask(self, name: str, kind: str, answers: int, rng: np.random.Generator) -> str:
        # A factor's two ends stand in for its first answers.
        known = max(answers, choosing.WARM_UP) if self._plans.get(name) else answers
        how = choosing.how_to_ask(kind, known, rng)
        return "random" if self.groups and how == "chosen" else how

    def drawn(
        self, absent: Collection[int], rng: np.random.Generator
    ) -> Iterator[tuple[Pair, str]]:
        """Pairs at random, each with what the column `asked` says of it."""
        if not self.groups:
            pool = self._pool[~np.isin(self._pool, list(absent))]
            yield from zip(choosing.random_pairs(pool, rng), itertools.repeat("random"))
            return
        # These take long to begin, so each question goes on where the last one stopped.
        yield from zip(self._of_groups, itertools.repeat(self.groups.mark))
        self._of_groups = self.groups.pairs(np.setdiff1d(self._order, list(absent)), rng)
        yield from zip(self._of_groups, itertools.repeat(self.groups.mark))

    def planned(self, name: str) -> Iterator[Pair]:
        """The pairs that were best at the last refit."""
        while plan := self._plans.get(name):
            yield plan.pop(0)
        self.replan(name)

    def replan(self, *names: str) -> None:
        with self._changed:
            self._stale |= dict.fromkeys(() if self.groups else names)
            self._changed.notify_all()

    def try_again(self) -> None:
        """After the features have failed, as when the backbone could not be downloaded."""
        with self._changed:
            self._failed, self.preparation["fault"] = False, None
            self._changed.notify_all()

    @contextlib.contextmanager
    def working(self, standing: Callable[[], Standing], seed: int | None) -> Iterator[None]:
        """Computes features and plans pairs in the background, during the block."""
        work = (self._read, (standing,)), (self._plan, (standing, np.random.default_rng(seed)))
        threads = [threading.Thread(target=job, args=args, daemon=True) for job, args in work]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._closed = True
            self.replan()
            for thread in threads:
                thread.join(10)  # A download may take longer, and can be left.

    def _readable(self, prompt: Prompt, stage: Stage) -> Prompt:
        """With only the ends that a stage can use, and its examples as the gallery spells them."""
        ends = prompt.low_images, prompt.high_images
        low, high = ([self.gallery.example(path) for path in paths] for paths in ends)
        if (stage.rows[low + high] < 0).any():
            low = high = []
        prompt = prompt._replace(low_images=tuple(map(self.gallery.path, low)))
        prompt = prompt._replace(high_images=tuple(map(self.gallery.path, high)))
        return prompt if self.reads_text else prompt._replace(low="", high="")

    def _wait_for(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """False if the page closes first."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or condition(), seconds)
        return not self._closed

    def _read(self, standing: Callable[[], Standing]) -> None:
        while self._wait_for(lambda: not self._failed):
            try:
                for _ in self.read_images(standing):
                    if self._closed:
                        break
                return
            except Exception as error:  # Whatever stops the model, judging can go on.
                warn(f"The images have no features, so pairs are random. {error}")
                self.do_without_features()
                self._failed, self.preparation["fault"] = True, str(error)

    def _plan(self, standing: Callable[[], Standing], rng: np.random.Generator) -> None:
        while self._wait_for(lambda: self._stale and self._stage):
            with self._changed:
                del self._stale[name := next(iter(self._stale))]
            now, began = standing(), time.monotonic()
            try:
                stage = self.fitted(now)
                assert stage
                # Enough for every tab to take some before the next plan is made.
                count = max(choosing.ROUND, min(2 * len(now.held), 4 * choosing.ROUND))
                self._plans[name] = list(itertools.islice(stage.choose(name, now, rng), count))
            except UserError:  # Pairs are random meanwhile, and the Learned view says why.
                self._plans.pop(name, None)
            # With many judges a plan is always out of date, and their keys need the processor too.
            self._wait_for(lambda: False, min(2 * (time.monotonic() - began), _LONGEST_REST))


def _examples(prompts: Sequence[Prompt], gallery: Gallery) -> np.ndarray:
    paths = (path for each in prompts for path in (*each.low_images, *each.high_images))
    return np.array(list(map(gallery.example, paths)), int)
