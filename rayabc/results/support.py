"""Find a posterior's prior again, when its bounds alone do not say where it is positive.

A dataset holds no code. It carries a label instead, under which this process keeps the prior.
"""

import hashlib
import json

from rayabc.priors.prior import Prior
from rayabc.storage.fingerprint import fingerprint

_MOST_KEPT = 256
_priors: dict[str, Prior] = {}


def support_label(prior: Prior) -> str:
    """The word "box" if the bounds are the whole story, or else a label for `prior_labelled`."""
    if prior.is_independent:
        return "box"
    parts = fingerprint({"prior": prior.entries, "constraint": prior.constraint})
    label = hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=12).hexdigest()
    _priors.pop(label, None)
    _priors[label] = prior
    if len(_priors) > _MOST_KEPT:
        del _priors[next(iter(_priors))]
    return label


def prior_labelled(label: str) -> Prior | None:
    return _priors.get(label)
