"""A submitted job on Ray's real autoscaler, whose nodes are processes and not machines."""

import json
import os
import subprocess

from tests.execution import nodes
from tests.execution.support import PATIENCE, write_files

FAKE_HEAD_ID = "f" * 51 + "00000"
CONFIG = {
    "cluster_name": "test",
    "max_workers": 2,
    "idle_timeout_minutes": 0.05,
    "upscaling_speed": 1.0,
    "provider": {
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
        "head_node_id": FAKE_HEAD_ID,
    },
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "worker": {
            "resources": {"CPU": 1, "licence": 1, "object_store_memory": 80_000_000},
            "node_config": {},
            "min_workers": 0,
            "max_workers": 2,
        },
    },
    "auth": {},
    "file_mounts": {},
    "cluster_synced_files": [],
    **{
        f"{kind}_commands": [] for kind in ("initialization", "setup", "head_setup", "worker_setup")
    },
    **{f"{kind}_start_ray_commands": [] for kind in ("head", "worker")},
}
JOB = """
    import time
    import ray, rayabc
    from rayabc.execution import crew
    from rayabc.execution.scheduler import map_indices

    def where(_, index):
        time.sleep(0.1)
        return ray.get_runtime_context().get_node_id()

    def worker_nodes():
        return sum(node["Alive"] for node in ray.nodes()) - 1

    crew.IDLE_SECONDS = 1
    with rayabc.Pool(resources={"licence": 1}) as pool:
        used = set()
        for node in map_indices(where, None, 10**6, pool):
            used.add(node)
            if len(used) == 2:
                break
        print("grew to", worker_nodes(), flush=True)
        while worker_nodes():
            time.sleep(0.1)
        print("shrank to", pool.ready)
        print("came back for", len(list(map_indices(where, None, 3, pool))))
"""


def test_a_job_gets_nodes_from_zero_and_gives_them_back(tmp_path):
    with nodes.cluster(tmp_path) as cluster:
        write_files(tmp_path, {"scaling.json": json.dumps(CONFIG), "user/job.py": JOB})
        cluster.start_head(
            f"--autoscaling-config={tmp_path}/scaling.json",
            "--dashboard-host=127.0.0.1",
            WITH_JOBS="1",
            RAY_ADDRESS="auto",  # As on the head of cluster.yaml.
            RAY_FAKE_CLUSTER="1",
            RAY_CLOUD_INSTANCE_ID=FAKE_HEAD_ID,
            RAY_OVERRIDE_NODE_ID_FOR_TESTING=FAKE_HEAD_ID,
            RAY_enable_autoscaler_v2="1",
            AUTOSCALER_UPDATE_INTERVAL_S="1",
        )
        submit = ["job", "submit", "--address=http://127.0.0.1:8265", "--"]
        job = subprocess.run(
            [*cluster.on_head, *nodes.RAY, *submit, nodes.RAY[0], f"{cluster.user}/job.py"],
            env={**os.environ, **cluster.variables},
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE,
        )
    assert job.returncode == 0, job.stdout + job.stderr
    assert "grew to 2\nshrank to 0\n" in job.stdout
    assert "came back for 3\n" in job.stdout
