"""Scores for anyone's model: from a plain function of images, or from codes already computed."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import NotRequired

import numpy as np
from numpy.typing import ArrayLike

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.errors import UserError
from weak_disentangle.scores.codes import Encode, as_codes, check_codes, lookup_in
from weak_disentangle.scores.consistency import MIN_ROWS
from weak_disentangle.scores.display import Scores
from weak_disentangle.scores.encoder import score_dataset, score_lookups
from weak_disentangle.scores.factors import Factors, factor_table
from weak_disentangle.scores.protocol import METRICS, Progress, Protocol, parse_metrics, silent
from weak_disentangle.scores.score import EncoderScores
from weak_disentangle.scores.truth import Truth
from weak_disentangle.theory.supervision import FactorSet, parse_factor, parse_sets

Sets = str | Sequence[Sequence[int | str]]
MAX_NUMBERS = 200_000_000


class NamedScores(EncoderScores):
    """What the `Scores` of an encoder, of codes or of files hold."""

    name: str | None
    data: str | None
    factors: list[str]
    match: dict[str, list[int]]  # The codes of each factor.
    image_size: NotRequired[int]
    codes: NotRequired[list[str]]
    rows: NotRequired[int]
    unlabelled: NotRequired[dict[str, int]]  # In how many rows a factor is unknown, if in any.
    grid: NotRequired[bool]
    binned: NotRequired[dict[str, list[float]]]  # The edges between a continuous factor's bins.


def score_codes(
    codes: ArrayLike,
    factors: Factors,
    *,
    factor_names: Sequence[str] | None = None,
    align: str | Sequence[int] = "best",
    metrics: str | Iterable[str] = "all",
    sets: Sets = (),
    train_points: int = Protocol.train_points,
    test_points: int = Protocol.test_points,
    bins: int = Protocol.bins,
    standardize: bool = Protocol.standardize,
    intervals: bool = Protocol.intervals,
    seed: int = Protocol.seed,
    name: str | None = None,
    data: str | None = None,
    progress: Progress | None = None,
    every_step: bool = False,
) -> Scores:
    """Scores codes against the true factors of the same images.

    Args:
      codes: (N, D) finite numbers: an array or tensor, or a list of them by image or by batch.
      factors: (N, K) numbers or text, or a dictionary or data frame of columns. NaN, None and
        empty text mean unknown. Rows may repeat, or cover part of the grid.
      factor_names: by default the columns' own, or factor_0, factor_1, ...
      align: "best" matches a code to each factor; "order" pairs code i with factor i; a list gives
        the factor of each code, or -1.
      metrics: "all", "quick", "none", or names such as "mig,sap".
      sets: index sets to score besides the single factors, such as "0+1/size+shape".
      train_points, test_points: the standard metrics' sample sizes.
      bins: how many bins, of equal count, a continuous factor is cut into.
      standardize: give every code mean 0 and deviation 1 first.
      intervals: if False, run each standard metric once, with no interval, chance or ceiling.
      seed: of the metrics' draws.
      name, data: of the encoder and the data set. `compare` takes results that agree in both for
        seeds of one setting.
      progress: called with each metric's name as it starts.
      every_step: call `progress` for each run and factor too, as in "mig, run 2 of 8".

    Returns:
      Strict JSON: `factors`, the `match` of codes to them, `consistency` and `restrictiveness` per
      factor, `sets`, `metrics`, the `unmatched` codes, and the `protocol` of all these.
    """
    protocol = Protocol(
        parse_metrics(metrics),
        samples=train_points,  # Every pair is used, so this only bounds the rows that match codes.
        train_points=train_points,
        test_points=test_points,
        seed=seed,
        bins=bins,
        standardize=standardize,
        intervals=intervals,
    )
    codes = check_codes(codes)
    if codes.size > MAX_NUMBERS:
        raise UserError(
            f"{codes.size:,} codes exceed the limit of {MAX_NUMBERS:,}. Drop some rows."
        )
    table = factor_table(factors, factor_names, bins)
    if len(codes) != len(table):
        raise UserError(
            f"There are {len(codes):,} rows of codes and {len(table):,} rows of factors. "
            "Row i of each must describe the same image."
        )
    if len(table) < MIN_ROWS and not table.is_grid:
        raise UserError(
            f"{len(table)} rows are too few to score. Give at least {MIN_ROWS}, or a complete grid."
        )
    protocol = dataclasses.replace(protocol, sets=_index_sets(sets, table.names))
    lookup = lookup_in(np.ascontiguousarray(codes))
    tell = _filtered(progress, every_step)
    found = score_lookups((lookup, lookup), Truth(table), align, protocol, tell, every_pair=True)
    result = _named(found, table.names, name, data)
    result.update({"rows": len(table), "grid": table.is_grid, "binned": {}, "unlabelled": {}})
    for k, factor in enumerate(table.names):
        if table.kinds[k] == "continuous":
            result["binned"][factor] = list(map(float, table.levels[k][:-1]))
        if unknown := len(table) - len(table.known((k,))):
            result["unlabelled"][factor] = unknown
    return Scores(result)


def score_encoder(
    function: Encode,
    data: str | os.PathLike[str] | Dataset,
    *,
    image_size: int | None = None,
    data_dir: str | None = None,
    channels_first: bool = False,
    batch_size: int = 256,
    align: str | Sequence[int] = "best",
    metrics: str | Iterable[str] = "all",
    sets: Sets = (),
    samples: int = Protocol.samples,
    train_points: int = Protocol.train_points,
    test_points: int = Protocol.test_points,
    standardize: bool = Protocol.standardize,
    intervals: bool = Protocol.intervals,
    seed: int = Protocol.seed,
    name: str | None = None,
    progress: Progress | None = None,
    every_step: bool = False,
) -> Scores:
    """Scores an encoder from any framework on a data set. Other arguments are as in `score_codes`.

    Args:
      function: takes a NumPy batch of images, float32 in [0, 1], shaped (n, H, W, C) with channels
        in RGB order, and returns (n, D) codes as an array or tensor. It sees each image once.
      data: a data set's name or path. `image_size` resizes it; `data_dir` is where its files are.
      channels_first: pass (n, C, H, W) instead, as PyTorch expects.
      batch_size: the most images in one call.
      samples: how many pairs estimate each consistency and restrictiveness.

    Returns:
      Strict JSON, as from `score_codes`, about the held-out images if there are any.
    """
    if batch_size < 1:
        raise UserError(f"batch_size must be at least 1, not {batch_size}.")
    protocol = Protocol(
        parse_metrics(metrics),
        samples=samples,
        train_points=train_points,
        test_points=test_points,
        seed=seed,
        standardize=standardize,
        intervals=intervals,
    )
    if not isinstance(data, Dataset):
        from weak_disentangle.datasets.load import load_dataset

        data = load_dataset(os.fspath(data), image_size, data_dir=data_dir)
    if not data.factor_names:
        raise UserError(f"{data.name} has no factor labels and no pairs to score an encoder on.")

    def encode(images: np.ndarray) -> np.ndarray:
        images = np.ascontiguousarray(images.transpose(0, 3, 1, 2) if channels_first else images)
        batches = np.split(images, range(batch_size, len(images), batch_size))
        return np.concatenate([as_codes(function(x), len(x)) for x in batches])

    protocol = dataclasses.replace(protocol, sets=_index_sets(sets, data.factor_names))
    found = score_dataset(encode, data, align, protocol, progress=_filtered(progress, every_step))
    result = _named(found, data.factor_names, name, data.name)
    result["image_size"] = data.images.shape[0]
    return Scores(result)


def _filtered(progress: Progress | None, every_step: bool) -> Progress:
    if progress is None:
        return silent
    return lambda step: progress(step) if every_step or step in METRICS else None


def _index_sets(sets: Sets, names: Sequence[str]) -> tuple[FactorSet, ...]:
    if isinstance(sets, str):
        return parse_sets(sets, names) if sets else ()
    return tuple(
        tuple(parse_factor(k, names) if isinstance(k, str) else k for k in factors)
        for factors in sets
    )


def _named(
    scores: EncoderScores, factors: Sequence[str], name: str | None, data: str | None
) -> NamedScores:
    owners = np.array(scores["owners"])
    match = {factor: np.flatnonzero(owners == k).tolist() for k, factor in enumerate(factors)}
    return {"name": name, "data": data, "factors": list(factors), "match": match, **scores}
