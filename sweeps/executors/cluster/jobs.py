"""Hand a sweep to a cluster's Jobs server, and follow it there."""

import asyncio
import json
import logging
import os
import re
import shlex
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml
from ray.job_submission import JobSubmissionClient

from ratesweep.sweeps.executors import sources
from ratesweep.sweeps.executors.cluster import private
from ratesweep.sweeps.executors.cluster.session import WORKER_ENVIRONMENT, answer_within
from ratesweep.sweeps.spec import points
from ratesweep.sweeps.spec.sweep import Sweep
from ratesweep.sweeps.store import provenance
from ratesweep.tasks.errors import InputError

_STOP_SECONDS = 15  # for a job to store what it has, before Ray kills it


class Server:
    """A cluster's Jobs server."""

    def __init__(self, address: str | None) -> None:
        address = address or os.environ.get("RAY_API_SERVER_ADDRESS")
        if not (address and re.match(r"https?://.", address)):
            raise InputError(
                "Give the Jobs server as --address http://HEAD:8265, or in RAY_API_SERVER_ADDRESS."
            )
        if not private.has_jobs_extra():
            raise InputError("Jobs need the `jobs` extra: pip install '.[jobs]' in a clone.")
        self._address = address
        # Ray would let these override the address that it is given.
        for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
            os.environ.pop(name, None)
        logging.getLogger("ray").setLevel(logging.ERROR)
        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.ERROR)
        with self._asking():
            self._client = answer_within(lambda: JobSubmissionClient(address))

    def submit(self, sweep: Sweep, settings: dict[str, Any], flags: Sequence[str]) -> str:
        """Start a job that runs a sweep with these resolved settings, and return its id."""
        settings = settings | {"store": sweep.config["store"]}
        settings["cluster"] = settings["cluster"] | {"address": "auto"}
        if re.search(r"/ray/session_|^/tmp/ray(/|$)", sweep.store):
            raise InputError(f"{sweep.store} is in Ray's temporary folder. Choose a lasting place.")
        origin = json.dumps(provenance.origin(sweep.searched))
        staged = {f"work/{name}": text for name, text in sources.of_user(sweep.folders).items()}
        if path := points.file_of(settings.get("points")):
            name = f"points-{path.name}"  # no module is called so, and the suffix stays
            staged[f"work/{name}"] = path.read_bytes()
            settings["points"] = points.with_file(settings["points"], Path(name))
        staged["work/sweep.yaml"] = yaml.safe_dump(_literal(settings), sort_keys=False).encode()
        command = ["python", "-P", "-m", "ratesweep.sweeps", "run", "sweep.yaml", *flags]
        with tempfile.TemporaryDirectory() as folder, self._asking():
            # Ray puts the job's folder first on the path, so the user's modules lie one below.
            sources.unpack(sources.of_project() | staged, Path(folder))
            variables = {
                provenance.ORIGIN: origin,
                "RAY_JOB_STOP_WAIT_TIME_S": str(_STOP_SECONDS),
                **WORKER_ENVIRONMENT,
            }
            return self._client.submit_job(
                submission_id=f"sweep-{uuid.uuid4().hex[:10]}",
                entrypoint=f"cd work && PYTHONPATH=$OLDPWD:$PYTHONPATH exec {shlex.join(command)}",
                runtime_env={"working_dir": folder, "env_vars": variables},
                metadata={"ratesweep": sweep.identity.experiment, "store": sweep.store},
            )

    def jobs(self) -> list[dict[str, str]]:
        """Return a table's rows for the jobs that `submit` has made, oldest first."""
        with self._asking():
            jobs = self._client.list_jobs()
        sweeps = [job for job in jobs if "ratesweep" in (job.metadata or {})]
        return [
            {
                "id": str(job.submission_id),
                "state": job.status.name.lower(),
                "started": str(datetime.fromtimestamp((job.start_time or 0) // 1000)),
                "experiment": (job.metadata or {})["ratesweep"],
                "store": (job.metadata or {})["store"],
            }
            for job in sorted(sweeps, key=lambda job: job.start_time or 0)
        ]

    def logs(self, job: str, follow: bool, write: Callable[[str], object]) -> str:
        """Pass a job's output to `write`, to its end if `follow` is set, and return its state."""

        async def tail() -> None:
            async for text in self._client.tail_job_logs(job):
                write(text)

        with self._asking(job):
            if follow and not self._client.get_job_status(job).is_terminal():
                asyncio.run(tail())
            else:
                write(self._client.get_job_logs(job))
            return self._client.get_job_status(job).name.lower()

    def stop(self, job: str) -> str:
        """Stop a job, wait until it has stored what it had, and return its state."""
        with self._asking(job):
            self._client.stop_job(job)
            deadline = time.monotonic() + 2 * _STOP_SECONDS
            while not (state := self._client.get_job_status(job)).is_terminal():
                if time.monotonic() > deadline:
                    break
                time.sleep(0.2)
        return state.name.lower()

    @contextmanager
    def _asking(self, job: str | None = None) -> Iterator[None]:
        """Turn the errors of Ray's client into ones that name the server, or the job."""
        try:
            yield
        except BrokenPipeError:
            raise
        except (OSError, RuntimeError) as error:
            if job and "status code 404" in str(error):
                raise InputError(
                    f"{self._address} has no job {job}. See `ratesweep jobs`."
                ) from error
            raise ConnectionError(f"The Jobs server at {self._address} failed: {error}") from error


def _literal(value: Any) -> Any:
    """Return resolved settings with `${` escaped, so that the job does not interpolate them."""
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_literal, value))
    return value.replace("${", "\\${") if isinstance(value, str) else value
