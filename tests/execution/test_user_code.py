"""The user's code runs in a process that has none of their files."""

import shutil

import pytest

from tests.execution.support import run, write_files

SEND = """
import sys
from pathlib import Path
from rayabc.execution import pickling
Path(sys.argv[1]).write_bytes(pickling.dump(simulate, same_machine=False))
print(simulate())
"""
RECEIVE = """
import sys
from pathlib import Path
from rayabc.execution import pickling
for parcel in [pickling.Received(Path(name).read_bytes()) for name in sys.argv[1:]] * 2:
    print(parcel.open()())
"""

CASES = {
    "neighbours of neighbours, with a cycle": {
        "main": "from a import simulate",
        "a.py": "import b\ndef simulate(): return b.twice(ONE)\nONE = 1",
        "b.py": "import a\nfrom c import Scale\ndef twice(x): return Scale(2).of(x) + a.ONE",
        "c.py": """
            from dataclasses import dataclass
            @dataclass
            class Scale:
                by: int
                def of(self, x): return self.by * x
        """,
    },
    "imports inside functions": {
        "main": "def simulate():\n    from pack.late import value\n    return value()",
        "pack/__init__.py": "",
        "pack/late.py": "from . import near\ndef value():\n import far\n return near.N + far.F",
        "pack/near.py": "from loose.inner.deep import N",
        "loose/inner/deep.py": "N = 3",
        "far.py": "import importlib\nF = importlib.import_module('farther').F",
        "farther.py": "F = 4",
    },
    "a late import from a package that is loaded": {
        "main": "import pack\ndef simulate():\n    import pack.late\n    return pack.late.N",
        "pack/__init__.py": "BASE = 5",
        "pack/late.py": "from . import BASE\nN = BASE + 1",
    },
    "settings changed after import": {
        "main": """
            import settings
            settings.N = 50
            def simulate():
                import settings
                return settings.N
        """,
        "settings.py": "N = 1",
    },
    "parameters passed through a module's globals": {
        "main": "import old\ndef simulate():\n    old.rate = 7\n    old.step()\n    return old.out",
        "old.py": "rate = out = 0\ndef step():\n    global out\n    out = 2 * rate",
    },
    "data read at import": {
        "main": "from loaded import simulate",
        "loaded.py": "N = int(open('n.txt').read())\ndef simulate(): return N",
        "n.txt": "12",
    },
    "a file loaded by path": {
        "main": """
            import importlib.util, sys
            sys.path.insert(0, "elsewhere")
            spec = importlib.util.spec_from_file_location("model", "elsewhere/my-model.py")
            sys.modules["model"] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            simulate = module.simulate
        """,
        "elsewhere/my-model.py": "from a import N\ndef simulate():\n import b\n return N + b.N",
        "elsewhere/a.py": "N = 1",
        "elsewhere/b.py": "N = 2",
    },
    "numba": {
        "main": "from fast import outer\ndef simulate():\n import late\n return late.f(outer(2))",
        "fast.py": "import numba, parts\n@numba.njit(cache=True)\ndef outer(x): return parts.f(x)",
        "parts.py": "import numba\n@numba.njit(cache=True)\ndef f(x): return x * x",
        "late.py": "import numba\n@numba.njit(cache=True)\ndef f(x): return x + 1",
    },
    "a cached function, an enum and a named tuple": {
        "main": "from kinds import simulate",
        "kinds.py": """
            import enum, functools, typing
            class Kind(enum.Enum):
                A = 1
            class Pair(typing.NamedTuple):
                x: int
            @functools.cache
            def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
            def simulate(): return Pair(fib(60) + Kind.A.value)
        """,
    },
    "a C library, which is loaded afresh": {
        "main": "import native\nnative.X = -8\nfrom native import simulate",
        "native.py": "import ctypes\nC = ctypes.CDLL(None)\nX = 0\ndef simulate(): return C.abs(X)",
    },
    "an open file that the simulator does not use": {
        "main": "import tools\ndef simulate(): return tools.f()",
        "tools.py": "LOG = open('log', 'w')\ndef note(): LOG.write('x')\ndef f(): return 9",
    },
}


def send(files, folder, parcel):
    write_files(folder, {**files, "unused.py": "SECRET = 'hunter2'", ".env": "KEY=hunter2"})
    out, _ = run((folder / "main").read_text() + SEND, folder, parcel)
    shutil.rmtree(folder)
    return out


@pytest.mark.parametrize("case", CASES)
def test_the_code_travels_and_nothing_else_does(case, tmp_path):
    expected = send(CASES[case], tmp_path / "user", tmp_path / "parcel")
    assert run(RECEIVE, tmp_path / "node", tmp_path / "parcel")[0] == expected * 2
    assert b"hunter2" not in (tmp_path / "parcel").read_bytes()
    assert len(list((tmp_path / "node").iterdir())) == 1, "only the script"


def test_two_versions_of_a_module_are_kept_apart(tmp_path):
    main = "def simulate():\n    import late\n    return late.N"
    parcels = [tmp_path / "1", tmp_path / "2"]
    for parcel in parcels:
        send({"main": main, "late.py": f"N = {parcel.name}"}, tmp_path / "user", parcel)
    assert run(RECEIVE, tmp_path / "node", *parcels)[0].split() == ["1", "2", "1", "2"]


@pytest.mark.parametrize(
    "main", ["from tools import simulate", "import tools\nsimulate = lambda: tools.simulate()"]
)
def test_an_open_file_that_the_simulator_uses_is_refused(main, tmp_path):
    files = {
        "main": main,
        "tools.py": "LOG = open('log', 'w')\ndef simulate(): LOG.write('x')",
    }
    with pytest.raises(AssertionError, match=r"InputError: .*global 'LOG' of simulate\(\)"):
        send(files, tmp_path / "user", tmp_path / "parcel")
