"""Fitting, comparing, predicting and saving: what `od.` and the command line call."""
