"""`fit`: adaptive sampling, a learned distance, adjustment and smoothing, in one call."""
