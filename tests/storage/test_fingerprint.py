"""A fingerprint changes with whatever can change a result, and with nothing else."""

import importlib
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from scipy import stats

from rayabc.storage.fingerprint import differences, fingerprint, generators_in
from tests.execution.support import run, write_files

# Each has one «old|new» edit, and the name under which it must be reported.
EDITS = {
    "a constant": ("def f(x): return x + «1|2»", "f"),
    "an integer for a float": ("def f(x): return x + «1|1.0»", "f"),
    "a global": ("N = «1|2»\ndef f(x): return [x + N for _ in 'a']", "f.N"),
    "a closure": ("def make(n): return lambda x: x + n\nf = make(«1|2»)", "f.n"),
    "a default": ("def f(x, *, n=«1|2»): return x + n", "f.defaults.n"),
    "a helper's helper": ("def h(): return «1|2»\ng = lambda: h()\nf = lambda: g()", "f.g.h"),
    "a helper's signature": ("def g(«a, b|b, a»): return a - b\nf = lambda: g(1, 2)", "f.g"),
    "a keyword": ("def f(rng): return rng.normal(«loc|scale»=2)", "f"),
    "the reach of a try": (
        "def f(a, b):\n «a()\n try:|try:\n  a()»\n  b()\n except OSError: pass",
        "f",
    ),
    "a function's attribute": ("def f(): return f.n\nf.n = «1|2»", "f.attribute n"),
    "which object is meant": ("A, B = [1], [2]\nC = «A|B»\nf = lambda: (A, B, C)", "f.C"),
    "the order of a mapping": ("D = dict(«a=1, b=1|b=1, a=1»)\nf = lambda: D", "f.D"),
    "a read-only mapping": ("import types\nf = types.MappingProxyType({'a': «1|2»})", "f.a"),
    "a default dict": ("import collections\nf = collections.defaultdict(«int|list»)", "f"),
    "one cell of a large array": ("import numpy\nf = numpy.zeros(10**5)\nf[777] = «1|2»", "f"),
    "an array of objects": ("import numpy\nf = numpy.array({'a': «1|2»})", "f.a"),
    "a data frame": ("import pandas\nf = pandas.DataFrame({'dims': ['x', '«y|z»']})", "f"),
    "a distribution": ("from scipy import stats\nf = stats.norm(0, scale=«1|2»)", "f"),
    **{
        name: (f"from scipy import stats\nf = stats.{name}({arguments})", "f")
        for name, arguments in {
            "multivariate_normal": "[0, 0], [1, «1|2»]",
            "multivariate_t": "[0, 0], df=«3|4»",
            "dirichlet": "[1, «1|2»]",
            "multinomial": "«3|4», [0.5, 0.5]",
        }.items()
    },
    "a new-style distribution": (
        "from scipy import stats\nf = stats.Normal(mu=«1.0|1.000000000001», sigma=1)",
        "f",
    ),
    "a library function": ("from math import «sin|cos» as g\nf = lambda: g(1)", "f.g"),
    "a partial": ("import functools\nf = functools.partial(max, «1|2»)", "f.state"),
    "a cached helper": ("import functools\nf = functools.cache(lambda: «1|2»)", "f.wrapped"),
    "a compiled helper": ("import numba\nf = numba.njit(lambda: «1|2»)", "f.wrapped"),
    "a decorator": (
        "import functools, math\n@functools.wraps(math.sin)\ndef f(x): return «1|2»",
        "f",
    ),
    "an attribute": ("class C: pass\nf = C()\nf.n = «1|2»", "f.n"),
    "a special method": (
        "class B:\n def __mul__(self, x): return «1|2»\nclass C(B): pass\nf = C()",
        "f.class.bases.__mul__",
    ),
    "a named tuple's method": (
        "import typing\nclass P(typing.NamedTuple):\n x: int\n def g(s): return «1|2»\nf = P(1)",
        "f.class.g",
    ),
    "an object that refuses pickling": (
        "class C:\n def __reduce__(self): raise TypeError\nf = C()\nf.n = «1|2»",
        "f.n",
    ),
    "the end of a long chain": (
        "f = «1|2»\nfor _ in range(5000): f = (lambda inner: lambda: inner)(f)",
        "f" + ".inner" * 50,
    ),
}
NEIGHBOURS = {
    "a module's constant": ("import near\nf = lambda: near.N", "N = «1|2»"),
    "a module handed on": ("import near\ng = lambda m: m.N\nf = lambda: g(near)", "N = «1|2»"),
    "a module read by name": ("import near\nf = lambda n: getattr(near, n)", "N = «1|2»"),
    "an import at the call": ("def f():\n from near import N", "N = «1|2»"),
    "an import's import": ("def f():\n import pack.inner", "N = «1|2»"),
}
NO_EDITS = {
    "comments": "«|# Note\n\n»def f(x):\n «|'Doc.'\n »return x«|  # Why»",
    "layout": "def f(x):\n if x:« |\n  pass\n  »x = g(«x|\nx,\n»)\n return x",
    "an unused global": "N = «1|2»\ndef f(x): return x",
    "a generator's state": "import numpy\nR = numpy.random.default_rng(«1|2»)\nf = lambda: R",
    "sharing a distribution": (
        "from scipy.stats import norm\nu = norm()\nf = {'a': u, 'b': «u|norm()»}"
    ),
}
EVERYTHING = """
    import collections, ctypes, dataclasses, enum, functools, json, logging, re, threading
    from os import environ
    from pathlib import Path
    import numba, numpy as np, pandas as pd, rayabc
    from scipy import interpolate, sparse, stats
    from scipy.stats import gamma
    from rayabc.storage.fingerprint import fingerprint

    Kind = enum.Enum("Kind", "A B C D")

    @dataclasses.dataclass(frozen=True)
    class Site:
        name: str
        weight: float = 1.0

        @functools.cached_property
        def double(self):
            return 2 * self.weight

    @numba.njit
    def fast(x):
        return x

    HELD = [
        set("abcdef"), set(Kind), {Site(name) for name in "abcd"}, {frozenset("ab"), ("c", 1)},
        threading.Lock(), open(__file__), logging.getLogger("x"), re.compile("a"), environ,
        ctypes.CDLL(None), ctypes.CDLL(None).abs, np.random.default_rng(), np.random.normal,
        fast, numba.vectorize(lambda x: x), np.vectorize(abs), np.exp, Path("a"), object(),
        gamma, gamma(2), stats.multivariate_normal([0, 0]), stats.Normal(), sparse.eye(3).tocsr(),
        stats.gaussian_kde([1, 2, 4]), interpolate.CubicSpline([0, 1, 2], [1, 2, 4]),
        pd.DataFrame({"a": ["x"], "t": pd.to_datetime(["2020"])}), collections.deque([1]),
        rayabc.Pool(), rayabc.SMC(0.1), rayabc.models.load("ricker_chaotic"),
    ]
    HELD.append(HELD)

    def f(x):
        return x in {"a", "b", "c", "d"}, HELD

    print(json.dumps(fingerprint({"f": f})))
"""


def version(text, new):
    before, _, rest = text.partition("«")
    edit, _, after = rest.partition("»")
    return before + edit.split("|")[new] + version(after, new) if edit else text


def fingerprint_of(source):
    names = {"__name__": "__main__"}
    exec(source, names)
    return fingerprint({"f": names["f"]})


def changes(text):
    return differences(*(fingerprint_of(version(text, new)) for new in (False, True)))


@pytest.mark.parametrize("case", EDITS)
def test_an_edit_is_found_and_named(case):
    text, name = EDITS[case]
    assert changes(text) == [name]
    assert fingerprint_of(version(text, False)) == fingerprint_of(version(text, False))


@pytest.mark.parametrize("case", NO_EDITS)
def test_what_changes_no_result_does_not_count(case):
    assert changes(NO_EDITS[case]) == []


@pytest.mark.parametrize("case", NEIGHBOURS)
def test_an_edit_in_another_file_is_found(case, tmp_path, monkeypatch):
    main, near = NEIGHBOURS[case]
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    found = []
    for text in (version(near, False), f"'Doc.'\n{version(near, False)}", version(near, True)):
        write_files(tmp_path, {"near.py": text, "pack/inner.py": "import near"})
        importlib.invalidate_caches()
        found.append(fingerprint_of(main))
        sys.modules.pop("near", None)
    assert found[0] == found[1] != found[2]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("held", ["library", "library.g"])
def test_a_rebuilt_c_library_is_found(held, tmp_path):
    found = []
    for number in (1, 2):
        path, source = tmp_path / f"{number}.so", f"int g(void) {{ return {number}; }}"
        subprocess.run(["cc", "-shared", "-xc", "-", "-o", path], input=source.encode(), check=True)
        found.append(fingerprint_of(f"import ctypes\nlibrary = ctypes.CDLL('{path}')\nf = {held}"))
    assert differences(*found) == ["f"]


def test_a_new_process_in_another_folder_agrees(tmp_path):
    first, second = (
        json.loads(run(EVERYTHING, tmp_path / seed, PYTHONHASHSEED=seed, EXTRA=seed)[0])
        for seed in "12"
    )
    assert differences(first, second) == []


def test_how_long_a_held_result_took_does_not_count():
    def result(value, seconds):
        attrs = {"format_version": 1, "cpu_seconds": seconds}
        return fingerprint({"f": xr.Dataset({"draws": ("draw", [value])}, attrs=attrs)})

    assert result(1.0, 0.1) == result(1.0, 0.2) != result(2.0, 0.1)


def test_an_ignored_cache_may_grow_but_hides_no_edit():
    stored = fingerprint({"state": {"n": 1}})
    grown, edited = (fingerprint({"state": {"n": n, "new": {"a": 1}}}) for n in (1, 2))
    assert differences(stored, grown) == ["state"]
    assert differences(stored, grown, ignore=["state"]) == []
    assert differences(stored, edited, ignore=["state"]) == ["state.n"]


def test_generators_are_found_once_each_and_the_global_one_never():
    own, other, noise = np.random.default_rng(), np.random.RandomState(), stats.norm()
    draw, noise.random_state = own.normal, other
    found = generators_in(lambda: (own, draw, noise, np.random.normal, stats.norm()))
    assert found == [own, other]
