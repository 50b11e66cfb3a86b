"""Unedited `fwfm init` and `fwfm train` beside CatBoost, LightGBM and a logistic regression."""
