"""A store on S3. One writer at a time holds a lease, which it renews by conditional puts."""

import json
import math
import sys
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any

import s3fs
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from ratesweep.sweeps.store.local import LOCK
from ratesweep.tasks.errors import InputError

LEASE_SECONDS = 30.0
"""A lease that has not been renewed for this long is free. Its holder stops after half of it."""

_RENEWALS = 15  # in that time
_AT_ONCE = 32  # requests
_NEVER = (-math.inf, -math.inf)


def _clocks() -> tuple[float, float]:
    """The first stands still while the machine sleeps, and the second can be set back."""
    return time.monotonic(), time.time()


class S3Folder:
    def __init__(self, url: str) -> None:
        self._url = url
        self._bucket, _, self._prefix = url.removeprefix("s3://").partition("/")
        # A write that is under way must end, either way, before the lease does.
        limits = {"connect_timeout": 3, "read_timeout": 5, "retries": {"total_max_attempts": 1}}
        self._s3 = s3fs.S3FileSystem(
            use_listings_cache=False,
            skip_instance_cache=True,
            config_kwargs={**limits, "max_pool_connections": _AT_ONCE + 1},
        )
        self._s3.retries = 2
        self._signed = _NEVER

    def __str__(self) -> str:
        return self._url

    def __reduce__(self) -> tuple[Any, ...]:
        return S3Folder, (self._url,)

    def read(self, keys: Sequence[str]) -> Iterator[bytes | None]:
        def get(key: str) -> bytes | None:
            with self._reaching(), suppress(FileNotFoundError):
                return bytes(self._s3.cat_file(f"{self._url}/{key}"))
            return None

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            for first in range(0, len(keys), 4 * _AT_ONCE):
                yield from pool.map(get, keys[first : first + 4 * _AT_ONCE])

    def write(self, files: Mapping[str, bytes | None]) -> None:
        def put(key: str, content: bytes | None) -> None:
            if (
                max(now - then for now, then in zip(_clocks(), self._signed, strict=True))
                > LEASE_SECONDS / 2
            ):
                raise ConnectionError(
                    f"The lease on {self} could not be renewed, so this run has stopped. What the "
                    "store holds is safe, and the same command resumes."
                )
            with self._reaching():
                if content is None:
                    self._call("delete_object", key)
                else:
                    self._call("put_object", key, Body=content)

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(put, files, files.values()))

    def names(self, array: str) -> list[str]:
        with self._reaching(), suppress(FileNotFoundError):
            return [key.rpartition("/")[2] for key in self._s3.ls(f"{self._url}/{array}/")]
        return []

    def is_vacant(self) -> bool:
        with self._reaching(), suppress(FileNotFoundError):
            page = {"Bucket": self._bucket, "Prefix": f"{self._prefix}/", "MaxKeys": 1}
            return not self._s3.call_s3("list_objects_v2", **page).get("Contents")
        raise InputError(f"There is no bucket {self._bucket!r}, so no store at {self}.")

    def create(self, files: Mapping[str, bytes]) -> None:
        """The root alone describes the store, and the first commit adds the other files."""
        with self._reaching():
            self._put_if("zarr.json", files["zarr.json"], None)

    @contextmanager
    def sole_writer(self) -> Iterator[None]:
        tag: str | None = self._take_lease()
        ended = threading.Event()

        def renew() -> None:
            nonlocal tag
            while tag and not ended.wait(LEASE_SECONDS / _RENEWALS):
                with suppress(ConnectionError):  # an outage; writes stop by themselves in time
                    tag = self._sign(tag)

        renewer = threading.Thread(target=renew, daemon=True)
        renewer.start()
        try:
            yield
        finally:
            ended.set()
            renewer.join()
            with suppress(ConnectionError):
                self.write({LOCK: None})
            self._signed = _NEVER

    def has_writer(self) -> bool:
        return self._lease()[1] < LEASE_SECONDS / 2

    def _take_lease(self) -> str:
        """A live holder shows itself by renewing. Only the server's clock is read."""
        first, age = self._lease()
        if age < LEASE_SECONDS:
            print(f"{self} is leased. Waiting to see if its writer lives.", file=sys.stderr)
        tag = first
        while tag and tag == first and age <= LEASE_SECONDS + 1:  # the times are whole seconds
            time.sleep(LEASE_SECONDS / _RENEWALS / 4)
            tag, age = self._lease()
        if tag in (first, None) and (own := self._sign(tag)):
            return own
        raise InputError(f"Another run is writing to {self}. Wait for it, or stop it.")

    def _lease(self) -> tuple[str | None, float]:
        """Its ETag and its age."""
        with self._reaching(), suppress(FileNotFoundError):
            head = self._call("head_object", LOCK)
            now = parsedate_to_datetime(head["ResponseMetadata"]["HTTPHeaders"]["date"])
            return head["ETag"], (now - head["LastModified"]).total_seconds()
        return None, math.inf

    def _sign(self, tag: str | None) -> str | None:
        """Replace the lease that has this ETag. None if another writer has done so first."""
        began = _clocks()
        with self._reaching():
            tag = self._put_if(LOCK, json.dumps(uuid.uuid4().hex).encode(), tag)
        self._signed = began if tag else _NEVER
        return tag

    def _put_if(self, key: str, content: bytes, tag: str | None) -> str | None:
        condition = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
        try:
            return str(self._call("put_object", key, Body=content, **condition)["ETag"])
        except OSError as error:
            response = getattr(error.__cause__, "response", None) or {}
            if response.get("ResponseMetadata", {}).get("HTTPStatusCode") in (404, 409, 412):
                return None
            raise

    def _call(self, method: str, key: str, **options: Any) -> Any:
        return self._s3.call_s3(method, Bucket=self._bucket, Key=f"{self._prefix}/{key}", **options)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (NoCredentialsError, PermissionError) as error:
            raise ConnectionError(
                f"S3 refuses access to {self} ({error}). Check the AWS credentials."
            ) from error
        except (OSError, BotoCoreError, ClientError) as error:
            raise ConnectionError(
                f"S3 cannot be reached for {self} ({error}). What the store holds is safe, and "
                "the same command resumes."
            ) from error
