"""Checks of an analysis: what a sampler could win, calibration, and fit."""
