"""The public `Run`: a run folder, with everything that it can be used for."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from weak_disentangle.errors import UserError
from weak_disentangle.probe.contrast.record import Contrasts
from weak_disentangle.report import notebook
from weak_disentangle.report.records import RunScores
from weak_disentangle.runs import scoring
from weak_disentangle.runs.saved import SavedRun
from weak_disentangle.scores.protocol import Protocol, parse_metrics
from weak_disentangle.scores.selection import Selection
from weak_disentangle.theory.supervision import parse_sets
from weak_disentangle.uses import contrasting, evaluating, selecting
from weak_disentangle.uses.model import Model

if TYPE_CHECKING:
    from weak_disentangle.uses.reporting import Report


class Run(SavedRun[Model]):
    """A run, finished or not. Get one from `train` or `load`."""

    model_type = Model

    def _repr_html_(self) -> str:
        return notebook.run_html(self.workdir, self.record, self.scores, self.folder.member)

    def evaluate(
        self,
        metrics: str | Iterable[str] = "all",
        *,
        sets: str = "",
        members: Sequence[str] | None = None,
        generator: bool = False,
        samples: int = Protocol.samples,
        train_points: int = Protocol.train_points,
        test_points: int = Protocol.test_points,
        seed: int = Protocol.seed,
        standardize: bool = Protocol.standardize,
        threshold: float = scoring.THRESHOLD,
        quiet: bool = False,
    ) -> RunScores:
        """Scores the newest checkpoints, and updates scores.json.

        Args:
          metrics: "all", "quick", "none", or names such as "mig,sap".
          sets: further index sets for consistency and restrictiveness, such as "0+1/1+2".
          members: the ids to score. By default, all.
          generator: also take generator-based scores, against a predictor of the factors.
          samples, train_points, test_points, seed, standardize: as `score_encoder` takes them.
          threshold: the score from which a guarantee counts as reached.
          quiet: show no progress.

        Returns:
          The content of scores.json.
        """
        if not 0 <= threshold <= 1:
            raise UserError(f"The threshold is a score, from 0 to 1, not {threshold}.")
        protocol = Protocol(
            parse_metrics(metrics),
            samples=samples,
            train_points=train_points,
            test_points=test_points,
            seed=seed,
            standardize=standardize,
            sets=parse_sets(sets, self.factor_names) if sets else (),
        )
        models = [self.model(id) for id in members] if members else self.started()
        return evaluating.evaluate(self, models, protocol, generator, threshold, quiet)

    def select(self, *, samples: int = Protocol.samples, seed: int = Protocol.seed) -> Selection:
        """Ranks the members from pairs alone, with no factor labels, and writes selection.json.

        Args:
          samples: the most pairs of each factor and kind.
          seed: of the draw of pairs.

        Returns:
          The content of selection.json: `best` is an id, and `models` are in order.
        """
        return selecting.select(self.folder, self.started(), self.dataset, samples, seed)

    def contrast(
        self,
        factor: str,
        by: str,
        *,
        within: str | None = None,
        groups: str | Sequence[str] | None = None,
        comparisons: int | None = None,
        out: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
    ) -> Contrasts:
        """Compares the groups of a column on a ranked factor, by its codes and judgements.

        Args:
          factor: its name.
          by: a column of the table of images, or "folder".
          within: a column. Only images that share its value are set against each other.
          groups: the values of `by` to compare, in order. By default, all.
          comparisons: how many the whole study makes, if it makes others than these.
          out: a folder to write figures, their numbers and a paragraph to.
          overwrite: replace files there, even if `contrast` did not write them.

        Returns:
          What `contrast --json` prints. Each of its `contrasts` has `a`, `b`, `value`, `low` and
          `high`. Read its `warnings` too.
        """
        return contrasting.contrast(self, factor, by, within, groups, comparisons, out, overwrite)

    def report(self, member: str | None = None) -> "Report":
        """Writes report.html, one page that opens offline, and its figures.

        Args:
          member: the id of the one to show in full. By default the best, as chosen without labels.

        Returns:
          The page's `path`, its `headline`, the `member` shown, and the `figures` beside it.
        """
        from weak_disentangle.uses.reporting import report  # Matplotlib is slow to import.

        return report(self, member)
