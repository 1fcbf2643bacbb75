"""Scores for anyone's model: from a plain function of images, or from codes already computed."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import NotRequired

import numpy as np
from numpy.typing import ArrayLike

from weak_disentangle.data.dataset import Dataset
from weak_disentangle.errors import UserError
from weak_disentangle.scores.codes import Encode, as_codes, check_codes, lookup_in
from weak_disentangle.scores.consistency import MIN_ROWS
from weak_disentangle.scores.encoder import score_dataset, score_lookups
from weak_disentangle.scores.factors import Factors, factor_table
from weak_disentangle.scores.protocol import Progress, Protocol, parse_metrics
from weak_disentangle.scores.score import EncoderScores
from weak_disentangle.scores.truth import Truth
from weak_disentangle.theory.supervision import FactorSet, parse_factor, parse_sets

Sets = str | Sequence[Sequence[int | str]]
MAX_NUMBERS = 200_000_000


class NamedScores(EncoderScores):
    factors: list[str]
    match: dict[str, list[int]]  # The codes of each factor.
    rows: NotRequired[int]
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
    progress: Progress | None = None,
) -> NamedScores:
    """Scores codes against the true factors of the same images.

    Args:
      codes: (N, D) finite numbers.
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
      progress: called with each metric's name as it starts.

    Returns:
      Strict JSON: `factors`, the `match` of codes to them, `consistency` and `restrictiveness` per
      factor, `sets`, `metrics`, the `unmatched` codes, and the `protocol` of all these.
    """
    protocol = Protocol(
        parse_metrics(metrics),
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
    found = score_lookups(
        (lookup, lookup), Truth(table), align, protocol, progress, every_pair=True
    )
    kinds = zip(table.names, table.kinds, table.levels, strict=True)
    binned = {
        name: list(map(float, tops[:-1])) for name, kind, tops in kinds if kind == "continuous"
    }
    return {
        **_named(table.names, found),
        "rows": len(table),
        "grid": table.is_grid,
        "binned": binned,
    }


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
    progress: Progress | None = None,
) -> NamedScores:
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
        from weak_disentangle.data.load import load_dataset

        data = load_dataset(os.fspath(data), image_size, data_dir=data_dir)
    if not data.factor_names:
        raise UserError(f"{data.name} has no factor labels and no pairs to score an encoder on.")

    def encode(images: np.ndarray) -> np.ndarray:
        images = np.ascontiguousarray(images.transpose(0, 3, 1, 2) if channels_first else images)
        batches = np.split(images, range(batch_size, len(images), batch_size))
        return np.concatenate([as_codes(function(x), len(x)) for x in batches])

    protocol = dataclasses.replace(protocol, sets=_index_sets(sets, data.factor_names))
    found = score_dataset(encode, data, align, protocol, progress=progress)
    return _named(data.factor_names, found)


def _index_sets(sets: Sets, names: Sequence[str]) -> tuple[FactorSet, ...]:
    if isinstance(sets, str):
        return parse_sets(sets, names) if sets else ()
    return tuple(
        tuple(parse_factor(k, names) if isinstance(k, str) else k for k in factors)
        for factors in sets
    )


def _named(names: Sequence[str], result: EncoderScores) -> NamedScores:
    owners = np.array(result["owners"])
    match = {name: np.flatnonzero(owners == k).tolist() for k, name in enumerate(names)}
    return {"factors": list(names), "match": match, **result}
