"""A store on S3. It keeps the writer's lease in one object, which conditional puts replace."""

import itertools
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any

import s3fs
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from ratesweep.sweeps.store.lease import Lease, Signature
from ratesweep.sweeps.store.local import LOCK
from ratesweep.tasks.errors import InputError

# Both are arbitrary.
_AT_ONCE = 32  # requests under way
_READ_AHEAD = 4 * _AT_ONCE  # files held in memory

_CONDITION_FAILED = (404, 409, 412)  # the object is gone, is being written, or has another tag


class S3Folder:
    """A `Folder` on S3, which is also the `Register` of its own lease."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._bucket, _, self._prefix = url.removeprefix("s3://").partition("/")
        # A write that is under way must end, either way, before the lease does.
        limits = {"connect_timeout": 3, "read_timeout": 5, "retries": {"total_max_attempts": 1}}
        self._s3 = s3fs.S3FileSystem(
            use_listings_cache=False,
            skip_instance_cache=True,
            config_kwargs={**limits, "max_pool_connections": _AT_ONCE + 1},  # and the lease's
        )
        self._s3.retries = 2
        self._lease = Lease(self, url)

    def __str__(self) -> str:
        return self._url

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the URL alone, so that open results can be sent to another process."""
        return S3Folder, (self._url,)

    def read(self, keys: Sequence[str]) -> Iterator[bytes | None]:
        def get(key: str) -> bytes | None:
            with self._reaching(), suppress(FileNotFoundError):
                return bytes(self._s3.cat_file(f"{self._url}/{key}"))
            return None

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            for batch in itertools.batched(keys, _READ_AHEAD, strict=False):
                yield from pool.map(get, batch)

    def write(self, files: Mapping[str, bytes | None]) -> None:
        def put(key: str, content: bytes | None) -> None:
            self._lease.confirm()
            with self._reaching():
                if content is None:
                    self._call("delete_object", key)
                else:
                    self._call("put_object", key, Body=content)

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(put, files, files.values()))

    def names(self, array: str) -> list[str]:
        prefix = f"{self._prefix}/{array}/"
        page = {"Bucket": self._bucket, "Prefix": prefix}
        names = []
        with self._reaching():
            while True:
                listing = self._s3.call_s3("list_objects_v2", **page)
                names += [key.removeprefix(prefix) for key in _keys(listing)]
                if not listing["IsTruncated"]:
                    return names
                page["ContinuationToken"] = listing["NextContinuationToken"]

    def confuses(self, first: str, second: str) -> bool:
        """Return whether the server folds case, as one that keeps its objects as files can."""
        return next(self.read(["ZARR.JSON"])) is not None

    def is_vacant(self) -> bool:
        """Return whether no object is here, but for the marker of a folder made in the console."""
        marker = f"{self._prefix}/"
        with self._reaching(), suppress(FileNotFoundError):
            page = {"Bucket": self._bucket, "Prefix": marker, "MaxKeys": 2}
            listing = self._s3.call_s3("list_objects_v2", **page)
            return all(key == marker for key in _keys(listing))
        raise InputError(f"There is no bucket {self._bucket!r}, so no store at {self}.")

    def create(self, files: Mapping[str, bytes]) -> None:
        """Write the root, which alone describes the store. The first commit adds the others."""
        with self._reaching():
            self._put_if("zarr.json", files["zarr.json"], None)

    def sole_writer(self) -> AbstractContextManager[None]:
        return self._lease.held()

    def has_writer(self) -> bool:
        return self._lease.is_live()

    def look(self) -> Signature | None:
        """Return the lease, with its age by the server's clock alone."""
        with self._reaching(), suppress(FileNotFoundError):
            head = self._call("head_object", LOCK)
            now = parsedate_to_datetime(head["ResponseMetadata"]["HTTPHeaders"]["date"])
            age = (now - head["LastModified"]).total_seconds()
            metadata = {name.lower(): value for name, value in head["Metadata"].items()}
            return Signature(head["ETag"], metadata.get("owner", ""), age, age_is_sure=True)
        return None

    def sign(self, owner: str, replacing: str | None) -> str | None:
        content = uuid.uuid4().hex.encode()  # so that the ETag is new
        with self._reaching():
            return self._put_if(LOCK, content, replacing, Metadata={"owner": owner})

    def remove(self, tag: str) -> None:
        self.write({LOCK: None})

    def _put_if(self, key: str, content: bytes, tag: str | None, **options: Any) -> str | None:
        """Write an object only if it has this tag (None: is absent), and return its new tag."""
        condition = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
        try:
            return str(self._call("put_object", key, Body=content, **condition, **options)["ETag"])
        except OSError as error:
            response = getattr(error.__cause__, "response", None) or {}
            if response.get("ResponseMetadata", {}).get("HTTPStatusCode") in _CONDITION_FAILED:
                return None
            raise

    def _call(self, method: str, key: str, **options: Any) -> Any:
        return self._s3.call_s3(method, Bucket=self._bucket, Key=f"{self._prefix}/{key}", **options)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        """Turn any failure of S3 into a ConnectionError that says what to do."""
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


def _keys(listing: Mapping[str, Any]) -> list[str]:
    return [entry["Key"] for entry in listing.get("Contents", ())]
