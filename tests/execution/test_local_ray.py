"""A local Ray as a user's process meets it: quiet, private, and gone afterwards."""

import ipaddress
import os
import re
import shutil
import signal
import subprocess

import pytest

from tests.execution.support import expect, finish, is_alive, run, started, until

BUSY = """
    import subprocess, sys, time
    {first}
    import rayabc
    from tests.execution.support import call, task

    def start_a_program(_):
        import os
        subprocess.Popen(["sleep", "600"])
        return os.getpid()

    pool = rayabc.Pool(1)
    pid = call(pool, start_a_program)
    try:
        print("ready")
        sys.stdin.readline()
    except KeyboardInterrupt:
        time.sleep(0.5)
        print(call(pool, start_a_program) == pid)
        sys.stdin.readline()
"""


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@pytest.mark.parametrize("first", ["", "import ray"])
def test_it_is_silent_listens_on_loopback_and_ends_with_the_script(first, tmp_path):
    deep = tmp_path / ("long" * 20)
    deep.mkdir()
    with started(
        BUSY.format(first=first), tmp_path, HOME=str(deep), RAY_TMPDIR=str(deep)
    ) as driver:
        expect(driver, "ready")
        family = [driver, *driver.children(recursive=True)]
        sockets = [socket for process in family for socket in process.net_connections()]
        ends = {end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end}
        commands = " ".join(word for process in family for word in process.cmdline()[:3])
        assert finish(driver) == ("", "")
    assert ends
    assert all(map(is_loopback, ends))
    assert "dashboard" not in commands.lower(), "this is what asks for cloud metadata"
    assert "agent" not in commands.lower()
    assert (deep / ".ray/auth_token").stat().st_mode & 0o077 == 0
    until(lambda: not any(map(is_alive, family)))


def test_it_tries_no_address_but_loopback(tmp_path):
    offline = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && "$@"', "sh"]
    trace = [*offline, "strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,bind"]
    trace += ["-o", str(tmp_path / "trace")]
    if not shutil.which("unshare") or subprocess.run([*trace, "true"]).returncode:
        pytest.skip("needs strace and network namespaces")
    run("import rayabc\nwith rayabc.Pool(1) as pool: pool.wait()", tmp_path, prefix=trace)
    text = (tmp_path / "trace").read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', text))
    assert addresses
    assert "htons(65535)" not in text, "the port that stands for an absent agent"
    assert all(map(is_loopback, addresses))


def test_ctrl_c_spares_the_workers_and_nothing_outlives_a_killed_driver(tmp_path):
    with started(BUSY.format(first=""), tmp_path) as driver:
        expect(driver, "ready")
        os.killpg(driver.pid, signal.SIGINT)
        expect(driver, "True")
        family = driver.children(recursive=True)
        assert "sleep" in {process.name() for process in family}
        driver.kill()
        until(lambda: not any(map(is_alive, family)))
        assert driver.stderr.read() == ""


def test_pools_come_and_go_and_leave_the_process_as_it_was(tmp_path):
    code = """
        import gc, os, signal, sys, threading
        import psutil, rayabc
        from tests.execution.support import call, until

        with rayabc.Pool(0) as pool:
            assert call(pool, lambda _: os.getpid()) == os.getpid() and pool.workers == 0
        assert "ray" not in sys.modules

        import ray
        variables, handler = dict(os.environ), signal.getsignal(signal.SIGTERM)
        pool = rayabc.Pool(1)
        thread = threading.Thread(target=pool.wait)  # Ray must outlive the thread that began it.
        thread.start()
        thread.join()
        assert call(pool, abs, -1) == 1
        assert signal.getsignal(signal.SIGTERM) is handler
        assert os.environ.items() >= variables.items()
        assert "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER" not in os.environ
        del pool
        gc.collect()
        until(lambda: not psutil.Process().children())

        with rayabc.Pool(1) as pool:
            assert call(pool, abs, -2) == 2
        assert not ray.is_initialized() and not psutil.Process().children()
        assert ray._private.ray_constants.ENABLE_RAY_CLUSTER == (sys.platform == "linux")
    """
    assert run(code, tmp_path) == ("", "")


def test_workers_leave_no_copy_of_the_users_code_behind(tmp_path):
    code = """
        import os, pathlib, sys
        import rayabc
        from tests.execution.support import call

        pathlib.Path("late.py").write_text("SECRET = 1")
        sys.path.append(os.getcwd())

        def import_a_deleted_file(_):
            os.remove("late.py")
            import late

            return late.__file__

        with rayabc.Pool(1) as pool:
            copy = call(pool, import_a_deleted_file)
            assert os.path.exists(copy)
        assert not os.path.exists(copy)
    """
    run(code, tmp_path)


def test_sigterm_spares_the_server_that_closing_needs_and_not_the_workers(tmp_path):
    code = """
        import signal
        import psutil, ray, rayabc
        from tests.execution.support import call

        with rayabc.Pool(1) as pool:
            assert signal.SIGTERM not in call(pool, lambda _: signal.pthread_sigmask(0, []))
            (server,) = [p for p in psutil.Process().children() if p.name() == "gcs_server"]
            server.terminate()
            assert psutil.wait_procs([server], timeout=1)[1] and ray.nodes()
        assert not psutil.Process().children()
    """
    run(code, tmp_path)


def test_a_ray_that_the_user_started_is_used_and_left_running(tmp_path):
    code = """
        import ray, rayabc
        from tests.execution.support import call

        ray.init(num_cpus=1, num_gpus=1, resources={"licence": 2}, include_dashboard=False)
        with rayabc.Pool(2, gpus=0.5, resources={"licence": 1}, memory=2**24) as pool:
            held = call(pool.wait(), lambda _: ray.get_runtime_context().get_assigned_resources())
        assert held == {"GPU": 0.5, "licence": 1, "memory": 2**24}, held
        assert ray.get(ray.remote(resources={"licence": 2})(lambda: 1).remote()) == 1
    """
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")  # Stops the metadata requests.
    private = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
    run(code, tmp_path, HOME=str(tmp_path), RAY_USAGE_STATS_ENABLED="0", **private)


def test_a_wrong_address_is_refused_quickly(tmp_path):
    code = """
        import socket, rayabc

        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            for address in (f"127.0.0.1:{closed.getsockname()[1]}", "head", None):
                try:
                    rayabc.Pool(address=address).wait()
                except rayabc.RayABCError as error:
                    print(error)
    """
    out, _ = run(code, tmp_path, RAY_ADDRESS="http://127.0.0.1:8265")
    silent, no_port, dashboard = out.splitlines()
    assert silent.startswith("No Ray cluster answers at 127.0.0.1")
    assert "HOST:PORT, not 'head'" in no_port
    assert "ray job submit" in dashboard
