"""The verdict on another method's codes, by the images that its data set holds out."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from weak_disentangle.backbones import thumbnail
from weak_disentangle.backbones.blocks import Block
from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.probe import advice, validation, verdict
from weak_disentangle.probe.basis import Basis, chunks
from weak_disentangle.probe.describing import describe
from weak_disentangle.probe.factors import list_factors
from weak_disentangle.probe.gathering import gather
from weak_disentangle.probe.record import USEFUL, FactorPair, Verdict


def of_codes(dataset: Dataset, codes: np.ndarray, owners: Sequence[int]) -> Verdict:
    """`codes` are (N, D), and `owners` the factor of each."""
    rows, judgements, table = gather(dataset, dataset.supervision)
    held = np.zeros(len(rows), bool) if dataset.held_out is None else dataset.held_out[rows]
    parts = (thumbnail.blocks(dataset.images.read(rows[part])) for part in chunks(len(rows)))
    small = np.concatenate([np.hstack(part) for part in parts])
    blocks = [Block(name, width, 0, "pixels") for name, width in thumbnail.WIDTHS.items()]
    pixels, codes = Basis.fit(small, blocks).design(small), np.asarray(codes[rows], np.float32)
    judged = []
    for factor in list_factors(pixels, judgements.usable(), numbers="ordered"):
        columns = np.flatnonzero(np.equal(owners, dataset.factor_names.index(factor.name)))
        if not len(columns):
            continue
        own = codes[:, columns]
        on_codes = Basis.fit(own, [Block("codes", len(columns), 1, "embedding")]).design(own)
        sides = held[factor.judgements.images]
        train, test = ~sides.any(axis=1), factor.judgements.as_first().take(sides.all(axis=1))
        if factor.question.kind == "ordered":  # The code may fall as the factor rises.
            own = on_codes.values @ factor.fit(on_codes, train).weights
        trials, baseline = (
            validation.try_codes(factor, [(each, test)], table.specimens)
            for each in (own, pixels.values @ factor.fit(pixels, train).weights)
        )
        curve = [validation.Validation(trials, train.sum())]
        found = describe(factor, curve, baseline, factor.fit(on_codes).doubt, table)
        found["codes"] = columns.tolist()
        judged.append((found, factor.judgements))
    # Too few images are held out to tell two factors apart, so only near twins are named.
    pairs: list[FactorPair] = []
    useful = [found for found, _ in judged if found["status"] in USEFUL]
    for a, b in itertools.combinations(useful, 2):
        names, value = (
            [a["name"], b["name"]],
            verdict.correlation(codes[:, a["codes"]], codes[:, b["codes"]]),
        )
        if abs(value) >= verdict.ALIKE:
            sentence = (
                f"{' and '.join(names)} measure nearly the same thing (correlation {value:.2f})."
            )
            pairs.append(
                {
                    "factors": names,
                    "correlation": value,
                    "sentence": sentence,
                    "z": 0,
                    "told_apart": False,
                }
            )
    plain = dataclasses.replace(table, ignore=())  # Only the probe can ignore a column.
    for found, said in judged:
        advice.put_in_words(found, said, plain, pairs)
    return verdict.conclude([found for found, _ in judged], plain, pairs)
