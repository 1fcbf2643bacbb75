"""The Learned and Review views, and the codes: all from the probe that `train` would fit."""

import os
import threading
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from weak_disentangle import backbones, files
from weak_disentangle.backbones import thumbnail
from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.datasets.load import load_dataset
from weak_disentangle.errors import UserError, collected_notices
from weak_disentangle.io import shell
from weak_disentangle.judge.session import Session
from weak_disentangle.judge.showing import Json, Screen
from weak_disentangle.probe.gathering import fit_dataset
from weak_disentangle.probe.probe import Probe
from weak_disentangle.probe.record import DOUBTFUL, USEFUL, closing

_IN_ORDER = 120  # Images shown along a ranked factor.
_GROUPS, _IN_GROUP = 6, 12  # Of images shown for a shared factor.


class Fitted(NamedTuple):
    probe: Probe
    recipe: Mapping[str, object]  # Of the features that it reads.
    images: np.ndarray  # (n,) the gallery's number of each of the probe's images, or -1.
    ids: dict[int, str]  # Of the answers that it has learned from, by line.


def train_command(session: Session) -> str:
    """The command that fits what the page shows."""
    options, study = session.learning.options, session.study
    fields = {"data": os.fspath(session.store.given)} | options.fields
    if (
        not options.features
    ):  # Its default would depend on the questions, which the page can change.
        fields["backbone"] = options.backbone_name
    fields.pop("questions", None)
    if study.worded:
        fields["questions"] = os.fspath(session.store.given.with_name(study.questions_path.name))
    flags = (f"--config.{name}={value}" for name, value in fields.items())
    return shell.command("train", "--config=photos", *flags)


class Findings:
    """Works while answers come in, and remembers what it found until the file changes."""

    def __init__(self, session: Session) -> None:
        self._session, self._screen = session, Screen(session)
        self._store, self._gallery, self._learning = (
            session.store,
            session.gallery,
            session.learning,
        )
        table = self._learning.options.table  # A notebook may change its folder meanwhile.
        self._table = os.path.abspath(os.path.expanduser(table)) if table else None
        self._latest: tuple[object, Fitted] | None = None  # After all that it depends on.
        self._working = threading.Lock()  # One fit at a time leaves a core for judging.

    def learned(self) -> Json:
        features = self._learning.preparation.copy()
        with self._working:
            fitted = self._fitted()
            verdict = fitted.probe.verdict() if fitted else None
            strips = self._strips(fitted) if fitted else {}
        command = train_command(self._session)
        return {
            "verdict": verdict,
            "closing": closing(verdict) if verdict else [],
            "strips": strips,
            "features": features,
            "command": command,
        }

    def review(self) -> Json:
        """Every doubtful answer, of the factors that are learned well enough to doubt one."""
        features, factors = self._learning.preparation.copy(), []
        with self._working:
            fitted = self._fitted()
            verdicts = fitted.probe.verdict()["factors"] if fitted else []
        for one in verdicts:
            assert fitted
            usable = one["status"] in USEFUL
            lines, doubts = fitted.probe.doubts(one["name"])
            worst = lines[np.argsort(-doubts)][: np.sum(doubts >= DOUBTFUL) if usable else 0]
            with self._session.reading():
                rows = (self._store.find(fitted.ids.get(line, "")) for line in worst.tolist())
                answers = [self._screen.answer(row, None) for row in rows if row is not None]
            factors.append(
                {"name": one["name"], "status": one["status"], "usable": usable, "doubts": answers}
            )
        return {"factors": factors, "features": features}

    def codes(self) -> bytes:
        """The CSV that `encode` would write of the folder."""
        preparation = self._learning.preparation
        if preparation["done"] < preparation["total"]:
            raise UserError(preparation["fault"] or "The images are still being read. Try later.")
        with self._working:
            if not (fitted := self._fitted()):
                raise UserError("There are no codes yet. Judge some pairs first.")
        images = [n for n in range(len(self._gallery)) if n not in self._gallery.unusable]
        paths, names = (list(map(of, images)) for of in (self._gallery.path, self._gallery.name))
        own_file = self._learning.backbone.recipe["file"]
        with collected_notices():
            features = backbones.from_recipe(fitted.recipe, None, own_file).features(
                paths, names, False
            )
        codes = fitted.probe.transform(features)
        named = zip(names, codes, strict=True)
        return files.to_csv(["image", *fitted.probe.code_names], ([a, *b] for a, b in named))

    def _fitted(self) -> Fitted | None:
        """Until all images are read and some are judged, the probe that chooses the pairs."""
        dataset = None
        while True:
            with self._session.writing():  # A file that is half saved gives no verdict.
                now, changes = self._session.standing(), self._store.changes
                lines, ids = now.judgements.lines.tolist(), self._store.notes["answer_id"]
                preparation = self._learning.preparation.copy()
                depends_on = self._store.file.stamp, now.prompts, preparation["done"]
            if self._latest and self._latest[0] == depends_on:
                return self._latest[1]
            if preparation["done"] < preparation["total"] or not len(now.judgements.usable()):
                break
            dataset = self._load()
            if changes == self._store.changes:  # Or else its lines may not be those of the ids.
                break
        if dataset:
            found = self._fit(dataset)
        elif (stage := self._learning.fitted(now)) and stage.probe.factor_names:
            found = stage.probe, self._learning.backbone.recipe, stage.images
        else:
            return None
        self._latest = depends_on, Fitted(*found, dict(zip(lines, ids, strict=True)))
        return self._latest[1]

    def _load(self) -> Dataset:
        """As the config `photos` does. Its notices would be the same after every answer."""
        options, study = self._learning.options, self._session.study
        with collected_notices():
            return load_dataset(
                self._store.path,
                thumbnail.SIZE,
                fit="pad",
                held_out=0,
                skip_missing=True,
                table=self._table,
                specimen=options.specimen,
                ignore=options.ignore,
                questions=str(study.questions_path) if study.worded else None,
                encoding=options.encoding,
                range=options.range,
                bands=options.bands,
            )

    def _fit(self, dataset: Dataset) -> tuple[Probe, Mapping[str, object], np.ndarray]:
        recipe, encoding = self._learning.backbone.recipe, self._learning.options.encoding
        with collected_notices():
            dataset = backbones.attach(
                dataset, recipe["backbone"], recipe["file"], encoding=encoding
            )
            assert dataset.features
            return (
                fit_dataset(dataset),
                dataset.features.recipe,
                self._gallery.numbers(dataset.paths),
            )

    def _strips(self, fitted: Fitted) -> dict[str, list[list[Json]]]:
        """By factor: its images from least to most, or several groups of images that are alike."""
        probe, found = fitted.probe, {}
        kept = ~np.isin(fitted.images, [-1, *self._store.absent()]) & (
            fitted.images < len(self._gallery)
        )
        for k, one in enumerate(probe.verdict()["factors"] if kept.any() else ()):
            images, codes = fitted.images[kept], probe.codes[kept][:, np.equal(probe.owners, k)]
            if one["kind"] == "ordered":
                places = np.linspace(0, len(images) - 1, min(_IN_ORDER, len(images))).round()
                strips = [np.argsort(codes[:, 0])[places.astype(int)]]
            else:
                strips = _groups(codes)
            found[one["name"]] = [list(map(self._screen.image, images[strip])) for strip in strips]
        return found


def _groups(codes: np.ndarray) -> list[np.ndarray]:
    """The images nearest the centres of a few clusters of `codes` (n, k)."""
    from sklearn.cluster import KMeans  # Slow to import.

    count = min(_GROUPS, len(np.unique(codes, axis=0)))
    clusters = KMeans(count, n_init=1, random_state=0).fit(codes)
    order = np.argsort(clusters.transform(codes).min(axis=1))
    return [order[clusters.labels_[order] == k][:_IN_GROUP] for k in range(count)]
