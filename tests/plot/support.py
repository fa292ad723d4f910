"""Small results with awkward names, and ways to read a figure."""

import io
import warnings
from functools import cache
from xml.etree import ElementTree

import matplotlib
import numpy as np
import xarray as xr
from scipy import stats

import rayabc

DOLLARS, MARKUP, HIDDEN = r"$\frac{ or $", "<b>a</b> & b", "_hidden"
NAMES = [DOLLARS, MARKUP, HIDDEN]


def svg_texts(svg):
    texts = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    return ["".join(text.itertext()) for text in texts]


def shown(figure):
    """The text that a reader sees once the figure is drawn."""
    image = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(image, format="svg")
    return " ".join(svg_texts(image.getvalue()))


def simulator(a, b, rng):
    return np.column_stack([a, b]) + 0.3 * rng.standard_normal((len(a), 2))


MODEL = rayabc.Model({"a": stats.norm(), "b": stats.uniform(0, 2)}, simulator, vectorized=True)


@cache
def posterior(sampler):
    with warnings.catch_warnings(action="ignore"):
        fitted = rayabc.sample(MODEL, [1.0, 1.0], sampler, seed=1)
    return fitted.assign_coords(parameter=[DOLLARS, MARKUP])


def smc():
    return posterior(rayabc.SMC(0.3, n_particles=300))


def mcmc():
    return posterior(rayabc.MCMC(0.5, n_iterations=300, chains=2))


@cache
def comparison():
    shifted = [MODEL.replace(prior={"a": stats.norm(i), "b": stats.uniform()}) for i in range(3)]
    models = dict(zip(NAMES, shifted, strict=True))
    return rayabc.compare(models, [1.0, 0.5], seed=1, max_simulations=3000, test_sets=20)


@cache
def sweep(failing=False):
    @rayabc.experiment(arms={"label": NAMES, "rate": [0.01, 0.1, 1]}, replicates=4)
    def awkward(cell, label, rate):
        """Is <script>document.title = 'run'</script> text?"""
        if failing and label == HIDDEN:
            raise ValueError("<img src=x> went wrong")
        return {
            HIDDEN: rate + cell.replicate,
            "post_sd": xr.DataArray([rate, rate / 2], {"parameter": [DOLLARS, MARKUP]}),
            "width_ratio": xr.DataArray([rate / 2, rate / 4], {"parameter": [DOLLARS, MARKUP]}),
        }

    with warnings.catch_warnings(action="ignore"):
        return rayabc.run(awkward, seed=12345)
