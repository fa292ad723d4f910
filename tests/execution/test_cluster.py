"""A head and workers in network namespaces, giving the numbers of one process."""

import pytest

import rayabc
from tests.execution import nodes, runs
from tests.execution.runs import assert_same, undisturbed
from tests.execution.support import expect, finish, run, started, until, write_files

PROJECT = {
    "model.py": """
        import os, time
        import rayabc
        from scipy import stats
        from parts.noise import blur

        def simulator(x, rng):
            import late
            if visits := os.environ.get("VISITS"):
                assert not os.path.exists(__file__), "the nodes must not see the user's folder"
                open(os.path.join(visits, os.environ["NODE_ADDRESS"]), "w").close()
                while len(os.listdir(visits)) < 2:  # However late the other node's worker is.
                    time.sleep(0.05)
            return [late.shift(blur(x, rng.normal()))]

        model = rayabc.Model({"x": stats.norm(0, 1)}, simulator)
    """,
    "parts/noise.py": "import numba\n@numba.njit(cache=True)\ndef blur(x, e): return x + 0.3 * e",
    "late.py": "def shift(y): return y + 0.25",
    "study.py": """
        import rayabc
        from model import model

        @rayabc.experiment(arms={"alpha": [0.3, 0.5]}, replicates=6)
        def study(cell, alpha):
            return cell.sample(model, [0.5], rayabc.SMC(0.2, 50, alpha=alpha))
    """,
}
SEQUENTIAL = """
    import sys
    import rayabc
    from model import model

    with rayabc.Pool(**eval(sys.argv[1])) as pool:
        posterior = rayabc.sample(model, [0.5], rayabc.SMC(0.05, 200), seed=1, pool=pool)
    rayabc.save(posterior, sys.argv[2])
"""
COMMAND = "from rayabc.cli import main\nmain()"
SURVIVOR = """
    import sys
    from concurrent.futures import ThreadPoolExecutor
    import rayabc
    from rayabc.execution import dispatcher
    from tests.execution import runs

    with rayabc.Pool() as pool, ThreadPoolExecutor(len(runs.SAMPLERS)) as threads:
        pool.wait(1)
        dispatcher.PATIENCE_SECONDS["cluster"] = 1
        print("joined")
        futures = {
            name: threads.submit(runs.sample, name, f"{sys.argv[1]}/{name}", pool=pool)
            for name in runs.SAMPLERS
        }
        for name, future in futures.items():
            rayabc.save(future.result(), f"{name}.nc")
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with nodes.cluster(tmp_path_factory.mktemp("cluster")) as made:
        made.start_head("--include-dashboard=false")
        write_files(made.user, PROJECT)
        yield made


@pytest.fixture
def visits(cluster):
    """Two nodes, and the folder in which each leaves its name."""
    folder = cluster.folder / "visits"
    folder.mkdir(exist_ok=True)
    cluster.add_nodes(2 - len(cluster.nodes), VISITS=str(folder))
    for mark in folder.iterdir():
        mark.unlink()
    return folder


def test_a_sequential_run_uses_both_nodes(cluster, visits):
    options = cluster.driver_options()
    with started(SEQUENTIAL, cluster.user, "{'workers': 0}", "laptop.nc") as laptop:
        run(SEQUENTIAL, cluster.user, "{'address': 'auto'}", "cluster.nc", **options)
        finish(laptop)
    assert_same(*(rayabc.load(cluster.user / f"{name}.nc") for name in ("cluster", "laptop")))
    assert {mark.name for mark in visits.iterdir()} == set(cluster.nodes)


def test_a_sweep_from_the_command_line_uses_both_nodes(cluster, visits):
    sweep = ["run", "study.py", "--seed=1"]
    where = ["--address", nodes.ADDRESS, "--out=cluster"]
    with started(COMMAND, cluster.user, *sweep, "--workers=0", "--out=laptop") as laptop:
        run(COMMAND, cluster.user, *sweep, *where, **cluster.driver_options())
        finish(laptop)
    found, expected = (rayabc.load(cluster.user / n / "study.nc") for n in ("cluster", "laptop"))
    assert (found.status == "ok").all()
    assert found.equals(expected)
    assert {mark.name for mark in visits.iterdir()} == set(cluster.nodes)


def test_a_local_pool_and_then_the_cluster_in_one_process(cluster, visits):
    code = """
        import os, ray, rayabc
        from tests.execution.support import call

        def node(_):
            return ray.util.get_node_ip_address()

        for address in (None, os.environ["NODE_ADDRESS"] + ":6379", None):
            with rayabc.Pool(1, address=address) as pool:
                print(call(pool, node))
    """
    first, second, third = run(code, cluster.user, **cluster.driver_options())[0].split()
    assert first == third == "127.0.0.1"
    assert second in cluster.nodes


def test_every_sampler_survives_nodes_that_come_and_go(cluster, tmp_path):
    folders = [tmp_path / name for name in runs.SAMPLERS]
    for folder in folders:
        write_files(folder, {"slow": "0", "nodes": ""})

    def every_run_works_on(node):
        until(lambda: all(node in (folder / "nodes").read_text().split() for folder in folders))

    for node in cluster.nodes[1:]:
        cluster.kill(node)
    cluster.add_nodes(1 - len(cluster.nodes))
    (first,) = cluster.nodes
    options = cluster.driver_options(RAY_ADDRESS=nodes.ADDRESS)
    with started(SURVIVOR, cluster.user, tmp_path, **options) as driver:
        expect(driver, "joined")
        every_run_works_on(first)
        (late,) = cluster.add_nodes()
        every_run_works_on(late)
        cluster.kill(first)
        counts = [runs.calls(folder) for folder in folders]
        until(lambda: all(runs.calls(f) > n for f, n in zip(folders, counts, strict=True)))
        cluster.kill(late)
        assert driver.stderr.readline() == "No worker is running. Waiting for one with CPU=1.\n"
        (last,) = cluster.add_nodes()
        every_run_works_on(last)
        for folder in folders:
            (folder / "slow").unlink()
        finish(driver)
    for name in runs.SAMPLERS:
        assert_same(rayabc.load(cluster.user / f"{name}.nc"), undisturbed(name))
