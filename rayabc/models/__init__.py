"""The built-in models, their parts, and reference values to test samplers against."""

from rayabc.models.catalog import NAMES, germination, load
from rayabc.models.population import chaotic_summaries, ricker, short_summaries, stable_summaries
from rayabc.models.reference import TIGHT, WORKING, Reference

__all__ = [
    "NAMES",
    "TIGHT",
    "WORKING",
    "Reference",
    "chaotic_summaries",
    "germination",
    "load",
    "ricker",
    "short_summaries",
    "stable_summaries",
]
