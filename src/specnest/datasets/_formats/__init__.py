"""Tell a data set's format, and open it."""

import os

from specnest.datasets._formats import buffer, hdf5, lerobot, minari, npz, parquet, zarr
from specnest.datasets._place import Place
from specnest.datasets._protocol import DataSet, Format, recording
from specnest.datasets._report import Fault, Source

# A zipped Zarr store is a zip file, as an .npz file is, so it is asked first.
_FORMATS: tuple[Format, ...] = (lerobot, minari, buffer, zarr, hdf5, parquet, npz)
# A file so damaged that its content tells nothing is a fault of the format that its name has.
_BY_SUFFIX: dict[str, Format] = {".h5": hdf5, ".hdf5": hdf5, ".parquet": parquet, ".npz": npz}


def format_of(path: str) -> Format | None:
    os.stat(path)  # a path that is not there is the user's mistake, and no fault of the data
    place = Place.of(path)
    if not (place.is_folder() or os.path.isfile(path)):
        return None
    found = next((reader for reader in _FORMATS if reader.recognises(place)), None)
    return found or _BY_SUFFIX.get(os.path.splitext(path)[1].lower() * (not place.is_folder()))


def open_data_set(path: str, episodes: str | None) -> DataSet:
    if (reader := format_of(path)) is None:
        raise ValueError(
            f"{path}: this directory is no Zarr store, and none of LeRobot, Minari or allocate; "
            "to read the files in it, name them"
            if os.path.isdir(path)
            else f"{path}: not an .npz file, an HDF5 or Parquet file, or a zipped Zarr store"
        )
    faults: list[Fault] = []
    with recording(faults, Source(path)):
        return reader.open_data_set(Place.of(path), episodes)
    return DataSet(faults=faults)
