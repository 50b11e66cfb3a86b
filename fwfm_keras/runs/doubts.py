"""The reasons to doubt a run's model or its metrics."""

from collections.abc import Iterator, Mapping

from fwfm_keras import analysis
from fwfm_keras.config import Config
from fwfm_keras.data import ClickLog, Split
from fwfm_keras.data.seen import Seen


def doubts(
    config: Config,
    log: ClickLog,
    seen: Seen,
    validation: Mapping[str, float],
    test: Mapping[str, float] | None,
    refit: bool,
) -> Iterator[str]:
    """Yields a message for each doubt, given the metrics and the exported model's `seen` rows."""
    splits: dict[Split, Mapping[str, float]] = {"validation": validation}
    if test:
        splits["test"] = test
    for split, metrics in splits.items():
        for problem in analysis.diagnose(metrics, config.model.task):
            yield f"On the {split} rows: {problem}"
        # The user chose these rows, so the split could not keep them apart from the training rows.
        is_chosen = getattr(config.data, split) and not (split == "validation" and refit)
        if is_chosen and (fraction := seen.fraction_of(log.sample(split))):
            yield (
                f"About {fraction:.0%} of the rows of `data.{split}` are training rows too, so "
                "its metrics are better than new rows will give."
            )
