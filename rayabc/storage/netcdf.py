"""Save and load results."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

from rayabc.errors import InputError, StorageError
from rayabc.storage.readable import Readable
from rayabc.version import FORMAT_VERSION


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only once it is whole."""
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(exist_ok=False)
        try:
            if target.exists():
                draft.chmod(target.stat().st_mode & 0o777 | 0o600)
            yield draft
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(
            f"Cannot write {path}: {error.strerror or error}. Any earlier file is untouched."
        ) from None


def save(dataset: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write a result as netCDF. The file at `path` is replaced whole or not at all."""
    if not isinstance(dataset, xr.Dataset):
        raise InputError(f"save takes an xarray Dataset and a path, not {type(dataset).__name__}.")
    if _is_another_kind_of_file(Path(path).expanduser()):
        raise InputError(
            f"{path} exists and is not netCDF, so it is left alone. Name a .nc file, or use "
            "rayabc.to_csv for a spreadsheet."
        )
    # A loaded dataset remembers its text widths, which would cut longer labels short.
    fresh = dataset.drop_encoding().assign_attrs(format_version=FORMAT_VERSION)
    with replacing(path) as draft:
        try:
            fresh.to_netcdf(draft, engine="netcdf4")
        except RuntimeError as error:  # all that the netCDF library says of a full disk
            raise OSError(f"{error} (is the disk full?)") from None
        except (TypeError, ValueError, NotImplementedError) as error:
            raise InputError(f"This dataset cannot be stored as netCDF: {error}") from None


def _is_another_kind_of_file(path: Path) -> bool:
    if path.suffix.lower() == ".nc":
        return False
    try:
        with path.open("rb") as file:
            return file.read(4) not in (b"", b"\x89HDF")
    except OSError:
        return False


def load(path: str | os.PathLike[str]) -> xr.Dataset:
    """Read a stored result into memory."""
    file = Path(path).expanduser().resolve()
    if file.is_dir():
        raise StorageError(f"{path} is a folder. Name a .nc file in it.")
    if not file.is_file():
        raise StorageError(f"There is no file {path}.")
    try:
        dataset = xr.load_dataset(file, engine="netcdf4")
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", error)
        raise StorageError(f"Cannot read {path} as netCDF: {reason}.") from None
    version = dataset.attrs.get("format_version")
    if version is None:
        raise StorageError(f"{path} is not a rayabc result: it has no format_version.")
    if version != FORMAT_VERSION:
        raise StorageError(
            f"{path} has format_version {version}, and this rayabc reads {FORMAT_VERSION}. "
            "Upgrade rayabc."
        )
    dataset = dataset.drop_encoding()
    return Readable.of(dataset) if "verdict" in dataset.attrs else dataset
