"""What each worker asks of its machine, and how many such workers fit."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rayabc import validation
from rayabc.errors import InputError

SMALLEST_SHARE = 1e-4  # Ray counts resources in these steps.
LEAST_MEMORY = 2**20


@dataclass(frozen=True)
class Needs:
    cpus: float
    others: dict[str, float]  # By Ray's names: "GPU", "memory" and custom resources.

    @classmethod
    def checked(cls, cpus: Any, memory: Any, gpus: Any, resources: Any) -> "Needs":
        if not isinstance(resources, Mapping | None):
            raise InputError(f"resources must map names to amounts, not {resources!r}.")
        others = {}
        for name, amount in (resources or {}).items():
            if not isinstance(name, str) or name in ("CPU", "GPU", "memory"):
                raise InputError(
                    f"{name!r} cannot name a custom resource. See also cpus, gpus and memory."
                )
            others[name] = _amount(f"resources[{name!r}]", amount)
        if gpus != 0:
            others["GPU"] = _amount("gpus", gpus)
        if memory is not None:
            others["memory"] = validation.count("memory, in bytes,", memory, least=LEAST_MEMORY)
        return cls(_amount("cpus", cpus), others)

    @property
    def threads(self) -> int:
        return math.ceil(self.cpus)

    def actor_options(self, *, local: bool) -> dict[str, Any]:
        """Local workers reserve no CPU, so that there may be more of them than cores."""
        custom = dict(self.others)
        return {
            "num_cpus": 0 if local else self.cpus,
            "num_gpus": custom.pop("GPU", 0),
            "memory": custom.pop("memory", None),
            "resources": custom,
        }

    def fit(self, node: Mapping[str, float]) -> int:
        """How many workers a node with these resources holds."""
        wanted = {"CPU": self.cpus, **self.others}
        return min(_times(node.get(name, 0), amount) for name, amount in wanted.items())

    def local_size(self, workers: int | None, node: Mapping[str, float]) -> int:
        size = workers or max(1, self.fit({**node, "CPU": cores()}))
        for name, amount in self.others.items():
            if _times(node.get(name, 0), amount) < size:
                raise InputError(
                    f"{size} worker(s) with {name}={amount:g} each do not fit on this machine, "
                    f"where Ray has {node.get(name, 0):g}."
                )
        return size

    def __str__(self) -> str:
        wanted = {"CPU": self.cpus, **self.others}
        return ", ".join(f"{name}={amount:g}" for name, amount in wanted.items())


def _times(available: float, amount: float) -> int:
    return int(available / amount + 1e-9)


def _amount(name: str, value: Any) -> float:
    amount = validation.number(name, value, least=SMALLEST_SHARE, below=math.inf)
    return validation.count(f"{name}, above 1,", value) if amount > 1 else amount


def cores() -> int:
    """The cores that this process may use, within its container's quota."""
    from rayabc.execution import local_ray

    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else math.inf
    return max(1, int(min(allowed, local_ray.cpu_quota())))
