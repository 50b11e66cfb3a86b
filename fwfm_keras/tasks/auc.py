"""The exact AUC. Keras's uses 200 thresholds, which cannot tell small probabilities apart."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fwfm_keras.errors import InputError


def group_auc(
    labels: np.ndarray, scores: np.ndarray, weights: np.ndarray, groups: ArrayLike
) -> dict[str, float]:
    """The groups' AUCs weighted by their rows, and how many groups have one class only."""
    codes = group_codes(groups, len(labels))
    found = aucs(labels, scores, weights, codes)
    known = ~np.isnan(found)
    sizes = np.bincount(codes, weights)[known]
    mean = np.average(found[known], weights=sizes) if known.any() else np.nan
    return {"group_auc": mean, "skipped_groups": np.sum(~known)}


def group_codes(groups: ArrayLike, rows: int) -> np.ndarray:
    """Numbers the groups from 0."""
    codes, _ = pd.Series(groups).factorize(use_na_sentinel=False)
    if len(codes) != rows:
        raise InputError(f"There are {len(codes):,} `groups` for {rows:,} rows.")
    return codes


def aucs(
    labels: np.ndarray, scores: np.ndarray, weights: np.ndarray, groups: np.ndarray | None = None
) -> np.ndarray:
    """Each group's chance that a click outscores a non-click, with a tie as half."""
    if groups is None:
        order, groups = np.argsort(scores), np.zeros(len(scores), int)
    else:  # One integer key sorts several times faster than `np.lexsort` does two.
        order = np.argsort(groups * len(scores) + np.unique(scores, return_inverse=True)[1])
        groups = groups[order]
    # Tied rows of one group are taken together.
    starts = np.flatnonzero(np.r_[True, (np.diff(scores[order]) != 0) | (np.diff(groups) != 0)])
    groups = groups[starts]
    clicks, others = (np.add.reduceat((weights * y)[order], starts) for y in (labels, 1 - labels))
    all_others = np.bincount(groups, others)
    earlier_groups = np.cumsum(all_others) - all_others
    beaten = np.cumsum(others) - others / 2 - earlier_groups[groups]
    pairs = np.bincount(groups, clicks) * all_others
    return np.bincount(groups, clicks * beaten) / np.where(pairs > 0, pairs, np.nan)


def auc_influences(labels: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's influence on the AUC: how far its own pairs are from the average (DeLong)."""
    _, ranks = np.unique(scores, return_inverse=True)
    clicks, others = (weights * y / (weights @ y) for y in (labels, 1 - labels))
    clicks_at, others_at = np.bincount(ranks, clicks), np.bincount(ranks, others)
    beats = (np.cumsum(others_at) - others_at / 2)[ranks]
    loses_to = 1 - (np.cumsum(clicks_at) - clicks_at / 2)[ranks]
    auc = clicks @ beats
    return clicks * (beats - auc) + others * (loses_to - auc)


def group_auc_influences(
    labels: np.ndarray, scores: np.ndarray, weights: np.ndarray, groups: ArrayLike
) -> np.ndarray:
    """Each group's influence on the group AUC, shared among its rows."""
    codes = group_codes(groups, len(labels))
    own = aucs(labels, scores, weights, codes)[codes]
    counted, own = weights * ~np.isnan(own), np.nan_to_num(own)
    fractions = counted / counted.sum()
    return fractions * (own - fractions @ own)
