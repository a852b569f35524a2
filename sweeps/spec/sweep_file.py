"""Read a user's sweep file, or say why it is not one."""

import re
from pathlib import Path

import yaml
from omegaconf import DictConfig, OmegaConf

from ratesweep.tasks.errors import InputError

_MOST_BYTES = 1_000_000  # so that a data file named by mistake is not parsed; arbitrary
_TELLING_KEYS = {"experiment", "defaults", "grid"}
"""A sweep file has at least one of these."""


def read(path: Path, typed: str) -> DictConfig:
    """Return what the file holds. Errors name it as it was `typed`."""
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{typed} is over 1 MB, the limit for a sweep file.")
    try:
        with path.open("rb") as file:
            written = OmegaConf.load(file)
    except yaml.YAMLError as error:
        raise InputError(f"{typed} is not valid YAML: {' '.join(str(error).split())}") from error
    except OSError as error:
        raise InputError(f"{typed} cannot be read as a YAML sweep file: {error}") from error
    _refuse_octal(path, typed)
    if isinstance(written, DictConfig) and _TELLING_KEYS & {str(key).lower() for key in written}:
        return written
    raise InputError(
        f"{typed} is not a sweep file: that is YAML with experiment, estimators and grid."
    )


def _refuse_octal(path: Path, typed: str) -> None:
    """Refuse a number such as the 050 in `[1,050]`, which YAML reads as 40."""
    for token in yaml.scan(path.read_bytes()):
        if not isinstance(token, yaml.ScalarToken) or not token.plain:  # not a value, or in quotes
            continue
        if re.fullmatch(r"-?0\d+", token.value):
            raise InputError(
                f"{typed}: YAML would read {token.value} as octal. Write numbers with no leading "
                "zero and no thousands separator."
            )
