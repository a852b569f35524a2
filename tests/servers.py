"""Real servers on loopback: S3, and a Ray cluster whose nodes are processes of their own."""

import json
import logging
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from urllib.request import Request, urlopen

import psutil


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def family(*pids):
    found = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            found += [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return found


def kill_tree(*pids):
    for process in family(*pids):
        with suppress(psutil.NoSuchProcess):
            process.kill()


class S3:
    """moto, which keeps its objects in this process while it is stopped."""

    def __init__(self):
        self._port = free_port()
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
        }

    def __enter__(self):
        from moto.server import ThreadedMotoServer

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._server = ThreadedMotoServer("127.0.0.1", self._port, verbose=False)
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop()

    def bucket(self):
        name = uuid.uuid4().hex
        urlopen(Request(f"http://127.0.0.1:{self._port}/{name}", method="PUT")).close()
        return f"s3://{name}"


class Cluster:
    """A head with no cores of its own, behind a token."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))  # socket paths are short
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks the cloud
        port, dashboard = free_port(), free_port()
        self.address, self.url = f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard}"
        self.environment = {
            "HOME": str(self.folder),
            "RAY_TMPDIR": str(self.folder),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:1",
            "RAY_health_check_period_ms": "1000",
            "RAY_health_check_initial_delay_ms": "0",
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "no_proxy": "127.0.0.1",
        }
        own = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "RAY_"))}
        self._host = subprocess.Popen(
            [sys.executable, "-u", "-c", _HOST],
            env=own | self.environment,
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.nodes = []
        """Each one's processes."""
        self.add_node(
            0,
            gcs_server_port=port,
            include_dashboard=True,
            dashboard_port=dashboard,
        )

    def add_node(self, cores=1, **options):
        options |= {"num_cpus": cores, "memory": 10**9, "object_store_memory": 10**8}
        if self.nodes:
            # As on separate hosts. A node unpacks a job's files afresh, even over another node's.
            options["temp_dir"] = str(self.folder / str(len(self.nodes)))
        print(json.dumps(options), file=self._host.stdin, flush=True)
        self.nodes.append(json.loads(next(line for line in self._host.stdout if line[:2] == "[\t")))
        return self.nodes[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        kill_tree(self._host.pid)
        self._host.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


# In a process of its own, as Ray keeps one token and one set of switches for each.
_HOST = """
import json, sys
from ray.cluster_utils import Cluster
cluster = Cluster()
for line in sys.stdin:
    node = cluster.add_node(wait=False, dashboard_agent_listen_port=0, **json.loads(line))
    pids = [one.process.pid for own in node.all_processes.values() for one in own]
    print("[\\t" + json.dumps(pids)[1:])
"""
