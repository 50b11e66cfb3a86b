"""The reasons to doubt a run's model or its metrics."""

from collections.abc import Iterator, Mapping

import numpy as np

from fwfm_keras import analysis
from fwfm_keras.config import Config
from fwfm_keras.data import ClickLog, Split
from fwfm_keras.data.blank_labels import doubt_about_blanks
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
    if config.model.task == "binary":
        later = list(config.data.labels)[1:]
        yield from filter(None, (_doubt_about_blanks(log, name) for name in later))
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


def _doubt_about_blanks(log: ClickLog, name: str) -> str | None:
    data, given = log.data, log.data.labels[name].given
    labels, times, counts = [], [], []
    for batch in log.batches("all"):
        rows = batch[given].to_numpy() > 0 if given else slice(None)
        labels.append(batch[name].to_numpy()[rows])
        if data.time:
            times.append(log.times(batch)[rows])
        if data.counts_rows:
            counts.append(batch[data.weighted_by].to_numpy()[rows])
    optional = (np.concatenate(own) if own else None for own in (times, counts))
    return doubt_about_blanks(name, np.concatenate(labels), *optional)
