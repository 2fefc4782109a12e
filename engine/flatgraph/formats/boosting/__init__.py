"""Boosted trees, from the files of XGBoost and LightGBM."""
