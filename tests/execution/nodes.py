"""A Ray cluster of several nodes on this machine, with no way out of it.

Each node has its own network, process and mount namespaces. So nodes share no disk that matters,
a node ends with its first process, and the workers, which live inside the head's process
namespace, end with the head.
"""

import os
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.execution.support import PATIENCE, ROOT, until, write_files

HEAD = "198.51.100.1"  # Reserved for documentation, and routed only inside the namespaces.
ADDRESS = f"{HEAD}:6379"
APART = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
BRIDGE = f"""
    ip link set lo up
    ip link add name switch type bridge
    ip address add {HEAD}/24 dev switch
    ip link add name plug type veth peer name socket
    ip link set plug master switch up
    ip link set socket up
    ip link set switch up
"""
# Ray finds its own address by opening a socket towards a public one. It is told instead.
SITECUSTOMIZE = """
    import os, sys
    import ray._private.services as services

    services.node_ip_address_from_perspective = lambda address=None: os.environ["NODE_ADDRESS"]
    if "start" in sys.orig_argv and "WITH_JOBS" not in os.environ:
        from rayabc.execution import local_ray

        without_agents = local_ray._without_agents()  # A busy machine cannot start them in time.
        without_agents.__enter__()
"""
RAY = [sys.executable, "-m", "ray.scripts.scripts"]
SMALL = ["--object-store-memory=80000000", "--disable-usage-stats"]


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.user = folder / "user"  # Only the head can see into it.
        self.user.mkdir()
        # With a bootstrap file, Ray does not ask cloud metadata addresses where it is.
        write_files(folder, {"site/sitecustomize.py": SITECUSTOMIZE})
        write_files(folder, {"ray_bootstrap_config.yaml": "{}"})
        self.variables = {
            "HOME": str(folder),
            "RAY_TMPDIR": "/mnt",
            "PYTHONPATH": str(folder / "site"),
            "NODE_ADDRESS": HEAD,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_enable_metrics_collection": "0",
            # A dead node refuses at once, so short periods speed tests up; a busy one has time.
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "300",
            "RAY_health_check_failure_threshold": "4",
            "RAY_worker_niceness": "0",
            "OMP_NUM_THREADS": "1",
        }
        self._processes = {}
        self._joined = 1

    def _boot(self, name, prefix, setup, arguments, **variables):
        # `read` holds the node up for as long as the test's process lives.
        script = f'{setup}\nmount -t tmpfs none /mnt\n"$@" </dev/null\ntouch "$0"\nread _'
        marker, log = self.folder / f"{name}.up", self.folder / f"{name}.log"
        with log.open("w") as output:
            process = self._processes[name] = psutil.Popen(
                [*prefix, *APART, "sh", "-ec", script, marker, *RAY, "start", *SMALL, *arguments],
                env={**os.environ, **self.variables, **variables},
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )

        def wait():
            until(lambda: marker.exists() or process.poll() is not None)
            assert marker.exists(), log.read_text()

        return wait

    def start_head(self, *arguments, **variables):
        arguments = ["--head", "--num-cpus=0", f"--node-ip-address={HEAD}", *arguments]
        self._boot("head", [], BRIDGE, arguments, **variables)()
        (first,) = self._processes["head"].children()
        self.on_head = ["nsenter", f"--target={first.pid}", "--net", "--mount", "--pid"]

    def add_nodes(self, count=1, **variables):
        """Workers with one CPU each. Returns their addresses once they have joined."""
        waits = {}
        for number in range(self._joined + 1, self._joined + 1 + count):
            address, cable = f"{HEAD.rpartition('.')[0]}.{number}", f"cable{number}"
            setup = f"""
                ip link set lo up
                nsenter --net=/proc/self/fd/9 ip link add name {cable} type veth \
                    peer name eth0 netns 1
                nsenter --net=/proc/self/fd/9 ip link set {cable} master switch up
                ip address add {address}/24 dev eth0
                ip link set eth0 up
                mount -t tmpfs none {self.user}
            """
            prefix = [*self.on_head, "sh", "-c", 'exec "$@" 9</proc/self/ns/net', "sh"]
            arguments = [f"--address={ADDRESS}", f"--node-ip-address={address}", "--num-cpus=1"]
            variables["NODE_ADDRESS"] = address
            waits[address] = self._boot(address, prefix, setup, arguments, **variables)
        self._joined += count
        for wait in waits.values():
            wait()
        return list(waits)

    @property
    def nodes(self):
        return [name for name in self._processes if name != "head"]

    def kill(self, name):
        """Pull a node's plug."""
        process = self._processes.pop(name)
        with suppress(psutil.Error, ValueError):  # It may have failed to start.
            inner = process
            while inner.name() in ("nsenter", "unshare"):
                (inner,) = inner.children()
            inner.kill()
        process.communicate(timeout=PATIENCE)

    def driver_options(self, **variables):
        """For `started` and `run`: a script on the head, in the user's folder."""
        prefix = [*self.on_head, "env", f"--chdir={self.user}"]
        path = os.pathsep.join([self.variables["PYTHONPATH"], str(ROOT)])
        return {"prefix": prefix, **self.variables, "PYTHONPATH": path, **variables}


@contextmanager
def cluster(folder: Path):
    tools = all(map(shutil.which, ("unshare", "nsenter", "ip")))
    probe = [*APART, "sh", "-ec", f"{BRIDGE}\nmount -t tmpfs none /mnt"]
    if not tools or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs network namespaces, and so root on Linux")
    made = Cluster(folder)
    try:
        yield made
    finally:
        for name in reversed(list(made._processes)):
            made.kill(name)
