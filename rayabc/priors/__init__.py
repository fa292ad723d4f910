"""Priors, and the coordinates in which samplers explore them."""
