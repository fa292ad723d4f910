"""Experiments: a function swept over arms and replicates, into one labelled dataset."""
