"""Every use of Ray's private names. They are why pyproject.toml caps Ray at the version tested."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ray._private import ray_constants, services, utils
from ray._raylet import GcsClient  # type: ignore[attr-defined]


@contextmanager
def switched(*, loopback_only: bool) -> Iterator[None]:
    """Set switches in Ray for the length of a session.

    Ray reads the environment for these only on import, which the caller may have done already.
    """
    switches: list[tuple[object, str, object]] = [
        (ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),  # it would upload the directory
        # Ray would take SIGTERM over, and exit in the middle of its own start.
        (ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
        (utils, "set_sigterm_handler", lambda handler: None),
    ]
    if loopback_only:
        switches.append((ray_constants, "ENABLE_RAY_CLUSTER", False))
    with ExitStack() as stack:
        for module, name, value in switches:
            stack.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, value)
        yield


def versions_of_head(address: str) -> Any:
    """Ask a head for its versions of Ray and Python. If there is none, this waits for minutes."""
    head = GcsClient(address=services.canonicalize_bootstrap_address_or_die(address))
    return json.loads(head.internal_kv_get(b"CLUSTER_METADATA", ray_constants.KV_NAMESPACE_CLUSTER))


def check_versions(versions: Any, address: str) -> None:
    """Raise `RuntimeError` if a head with these versions would not accept this process."""
    utils.check_version_info(versions, address)


def is_a_node() -> bool:
    """Return whether a node of some cluster is running on this machine."""
    return bool(services.find_node_ids())  # type: ignore[no-untyped-call]


def has_jobs_extra() -> bool:
    """Return whether the libraries that the Jobs client needs are installed."""
    return not utils.get_dashboard_dependency_error()
