"""The pairs to ask next as a CSV, for judges who work somewhere else."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
from tqdm import tqdm

from weak_disentangle import files
from weak_disentangle.errors import UserError, warn
from weak_disentangle.judge.factors import Factor, Factors
from weak_disentangle.judge.gallery import Gallery
from weak_disentangle.judge.learning import Known, Learning
from weak_disentangle.judge.store import AnswerStore
from weak_disentangle.probe import choosing
from weak_disentangle.probe.choosing import Pair

MAX_COUNT = 20_000
_WORDING = {"rank": "Which has more {}?", "share": "Do they have the same {}?"}


class NextPair(NamedTuple):
    """A row of a CSV of pairs, which lacks only its relation."""

    a: str
    b: str
    relation: str
    factor: str
    asked: str  # "chosen" or "random"
    question: str
    a_url: str
    b_url: str


def next_pairs(
    images: str | os.PathLike[str],
    *,
    rank: str | Sequence[str] = (),
    share: str | Sequence[str] = (),
    pairs: str | os.PathLike[str] | None = None,
    count: int = 100,
    out: str | os.PathLike[str] = "next.csv",
    url: str = "",
    backbone: str | None = None,
    features: str | os.PathLike[str] | None = None,
    seed: int | None = None,
    overwrite: bool = False,
) -> list[NextPair]:
    """Writes the pairs whose answers would teach most, and some at random to test the model.

    Args:
      images: a folder of images, at any depth.
      rank: factors of which an image has more or less, as a list or as "size,age".
      share: factors in which two images are the same or different.
      pairs: a CSV of the judgements so far. With no factor named, its own are asked about.
      count: how many pairs, shared equally among the factors.
      out: the CSV to write. Its paths are relative to its own folder.
      url: where the folder is on the web. Adds the columns a_url and b_url.
      backbone: as the `photos` config takes it: a name, a folder, or "pixels".
      features: a file of your own embeddings, in place of a backbone.
      seed: fixes the random pairs, the order and the sides.
      overwrite: whether to replace a file that this function did not write.

    Returns:
      The rows written, in random order within each factor.
    """
    if not 1 <= count <= MAX_COUNT:
        raise UserError(f"--count must be from 1 to {MAX_COUNT:,}, and is {count:,}.")
    target, gallery = Path(os.path.abspath(os.path.expanduser(out))), Gallery(images)
    store = AnswerStore(pairs or os.devnull, gallery)
    if pairs and not store.path.exists():
        raise UserError(f"There is no file {pairs}. For the first pairs, leave --pairs out.")
    if pairs and target.exists() and target.samefile(store.path):
        raise UserError(f"{out} holds the judgements so far. Choose another --out.")
    files.check_output(target, "next-pairs", overwrite)
    factors = Factors(store, rank, share).in_turn
    if not factors:
        raise UserError("Name what to ask about, as in --rank=size or --share=colour.")
    learning = Learning(gallery, backbone, features)
    with tqdm(desc="Features", total=len(gallery), delay=2, leave=False, disable=None) as bar:
        for done in learning.read_images(()):
            bar.update(done)
    assert learning.known
    rng, rows = np.random.default_rng(seed), []
    for i, factor in enumerate(factors):
        batch = _batch(learning.known, store, factor, len(range(i, count, len(factors))), rng)
        question = _WORDING[factor.kind].format(factor.name)
        for pair, asked in batch:
            sides = rng.permutation(pair)
            a, b = (gallery.cell(image, target) for image in sides)
            links = (url and f"{url.rstrip('/')}/{quote(gallery.name(image))}" for image in sides)
            rows.append(NextPair(a, b, "", factor.name, asked, question, *links))
    if len(rows) < count:
        warn(f"Only {len(rows):,} pairs are left that nobody has judged.")
    columns = slice(None if url else -2)
    content = files.to_csv(NextPair._fields[columns], (row[columns] for row in rows))
    files.write_output(target, content, "next-pairs")
    return rows


def _batch(
    known: Known, store: AnswerStore, factor: Factor, count: int, rng: np.random.Generator
) -> list[tuple[Pair, str]]:
    """At most `count` new pairs, with how each is asked. The chosen allow for the random ones."""
    left_out = store.absent()
    images = np.setdiff1d(known.images, left_out)
    spent = {row.pair for row in store.rows.values() if factor.key in row.factors}
    fresh = (pair for pair in choosing.random_pairs(images, rng) if frozenset(pair) not in spent)
    batch: list[tuple[Pair, str]] = []

    def take(offers: Iterator[Pair], asked: str, total: int) -> None:
        while len(batch) < total and (pair := next(offers, None)):
            if frozenset(pair) not in spent:
                spent.add(frozenset(pair))
                batch.append((pair, asked))

    take(fresh, "random", round(choosing.RANDOM[factor.kind] * count))
    rows, open_ = store.about(factor.key).values(), [pair for pair, _ in batch]
    best = known.informative(factor, rows, open_, left_out, rng)
    with tqdm(best, "Choosing", count - len(batch), delay=2, leave=False, disable=None) as bar:
        take(iter(bar), "chosen", count)
    take(fresh, "random", count)
    return [batch[i] for i in rng.permutation(len(batch))]
