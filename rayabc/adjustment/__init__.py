"""Regression adjustment: moving particles to where the data would have put them."""
