"""The pairs to ask next as a CSV, for judges who work somewhere else."""

import os
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
from tqdm import tqdm

from weak_disentangle import files
from weak_disentangle.errors import UserError, unknown, warn
from weak_disentangle.judge.gallery import Gallery
from weak_disentangle.judge.learning import Learning, Standing
from weak_disentangle.judge.options import AnyPath, Options
from weak_disentangle.judge.store import AnswerStore
from weak_disentangle.judge.study import Command, Factor, JudgingStudy
from weak_disentangle.probe import choosing
from weak_disentangle.probe.choosing import Pair

MAX_COUNT = 20_000


class NextPair(NamedTuple):
    """A row of a CSV of pairs, which lacks only its relation."""

    a: str
    b: str
    relation: str
    factor: str
    asked: str  # "chosen", "random", or a mark such as "random between=site".
    question: str
    a_url: str
    b_url: str


def next_pairs(
    images: AnyPath,
    *,
    rank: str | Sequence[str] = (),
    share: str | Sequence[str] = (),
    pairs: AnyPath | None = None,
    count: int = 100,
    out: AnyPath = "next.csv",
    url: str = "",
    questions: AnyPath | None = None,
    table: AnyPath | None = None,
    specimen: str | None = None,
    ignore: str | Sequence[str] | None = None,
    between: str | None = None,
    within: str | None = None,
    backbone: str | None = None,
    features: AnyPath | None = None,
    encoding: str | None = None,
    range: str | Sequence[float] | None = None,
    bands: str | Sequence[int] | None = None,
    names: str | None = None,
    seed: int | None = None,
    overwrite: bool = False,
) -> list[NextPair]:
    """Writes the pairs whose answers would teach most, and some at random to test the model.

    A factor with too few judgements to choose by, and no ends, gets random pairs only.

    Args:
      images: a folder of images, at any depth.
      rank: factors of which an image has more or less, as a list or as "size,age".
      share: factors in which two images are the same or different.
      pairs: a CSV of the judgements so far. With no factor named, its own are asked about.
      count: how many pairs, shared equally among the factors.
      out: the CSV to write. Its paths are relative to its own folder.
      url: where the folder is on the web. Adds the columns a_url and b_url.
      questions, table, specimen, ignore, between, within, backbone, features, encoding, range,
        bands: as for `judge_images`.
      names: "table" spells paths from the folder of `table`, or else of `pairs` or of the images,
        so that they join with those files. "full" spells them in full.
      seed: fixes the random pairs, the order and the sides.
      overwrite: whether to replace a file that this function did not write.

    Returns:
      The rows written, in random order within each factor.
    """
    if not 1 <= count <= MAX_COUNT:
        raise UserError(f"--count must be from 1 to {MAX_COUNT:,}, and is {count:,}.")
    if names not in (None, "table", "full"):
        raise unknown("spelling of names", names, ("table", "full"))
    options = Options(
        backbone, features, table, specimen, ignore, questions, encoding, range, bands
    )
    target, gallery = Path(os.path.abspath(os.path.expanduser(out))), Gallery(images, options)
    # The first round has no file of answers, and so no study beside it.
    store = AnswerStore(pairs or target.with_name(f"{uuid.uuid4().hex}.csv"), gallery, encoding)
    if pairs and not store.path.exists():
        raise UserError(f"There is no file {pairs}. For the first pairs, leave --pairs out.")
    if pairs and target.exists() and target.samefile(store.path):
        raise UserError(f"{out} holds the judgements so far. Choose another --out.")
    files.check_output(target, "next-pairs", overwrite)
    study = JudgingStudy(store, Command(rank, share, options.prompts))
    if not (factors := study.in_turn):
        raise UserError("Name what to ask about, as in --rank=size or --share=colour.")
    learning = Learning(gallery, options, study.prompts, between, within)
    now = Standing(store.judgements, study.prompts)
    if learning.groups or not (len(store.judgements) or any(p.has_ends for p in now.prompts)):
        learning.do_without_features()
    else:
        with tqdm(desc="Features", total=len(gallery), delay=2, leave=False, disable=None) as bar:
            for done in learning.read_images(lambda: now):
                bar.update(done)
    beside = (
        Path(table or pairs or "").expanduser().absolute().parent
        if table or pairs
        else gallery.folder
    )
    folder = {None: target.parent, "table": beside, "full": None}[names]
    rng, rows = np.random.default_rng(seed), []
    for factor, places in zip(factors, np.array_split(np.arange(count), len(factors)), strict=True):
        for pair, asked in _batch(learning, store, now, factor, len(places), rng):
            sides = rng.permutation(pair)
            a, b = (gallery.cell(image, folder) for image in sides)
            links = (url and f"{url.rstrip('/')}/{quote(gallery.name(image))}" for image in sides)
            rows.append(NextPair(a, b, "", factor.name, asked, factor.question, *links))
    if len(rows) < count:
        warn(f"Only {len(rows):,} pairs are left that nobody has judged.")
    columns = slice(None if url else -2)
    content = files.to_csv(NextPair._fields[columns], (row[columns] for row in rows))
    files.write_output(target, content, "next-pairs")
    return rows


def _batch(
    learning: Learning,
    store: AnswerStore,
    now: Standing,
    factor: Factor,
    count: int,
    rng: np.random.Generator,
) -> list[tuple[Pair, str]]:
    """At most `count` new pairs, with how each is asked. The chosen allow for the random ones."""
    spent = set(map(frozenset, store.judgements.images[store.on(factor.name)].tolist()))
    batch: list[tuple[Pair, str]] = []

    def take(offers: Iterable[tuple[Pair, str]], total: int) -> None:
        for pair, asked in offers if len(batch) < total else ():
            if frozenset(pair) not in spent and all(map(store.gallery.usable, pair)):
                spent.add(frozenset(pair))
                batch.append((pair, asked))
                if len(batch) == total:
                    return

    drawn = learning.drawn(store.absent(), rng)
    take(drawn, round(choosing.RANDOM[factor.kind] * count))
    if stage := learning.fitted(now):
        now = now._replace(held=[(factor.name, pair) for pair, _ in batch])
        best = ((pair, "chosen") for pair in stage.choose(factor.name, now, rng))
        with tqdm(best, "Choosing", count - len(batch), delay=2, leave=False, disable=None) as bar:
            take(bar, count)
    take(drawn, count)
    return [batch[i] for i in rng.permutation(len(batch))]
