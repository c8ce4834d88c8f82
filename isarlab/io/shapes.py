"""Finding and reading shapes in the layouts of ShapeNet's releases, and reading scatterer lists."""

import re
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from isarlab.errors import InputError
from isarlab.io.errors import FormatError, translate_read_errors
from isarlab.io.formats.octave import is_octave_text
from isarlab.io.formats.registry import open_arrays
from isarlab.io.formats.unsupported import reject_unsupported_format
from isarlab.io.tables.cell_grid import parse_grid
from isarlab.io.tables.numeric_table import Table, extract_table
from isarlab.io.tables.point_rows import compute_amplitudes, has_amplitudes, split_point_columns
from isarlab.io.text_decoding import decode_text, read_text

AIRPLANE_SYNSET = "02691156"
_MESH_SUFFIXES = (".obj", ".off", ".ply", ".stl")
_TABLE_SUFFIXES = (".pts", ".txt", ".xyz")
_ARCHIVE_SUFFIXES = (".h5", ".hdf5")
# WordNet offsets lie below 16,000,000, so a date such as 20240304 is none.
_SYNSET = re.compile(r"(0\d|1[0-5])\d{6}")
# ShapeNet-55 keeps every category in one directory, as <synset>-<id>.npy.
_FLAT_NAME = re.compile(r"^(0\d{7})[-_]")
_NUMBER = re.compile(r"[-+−]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# The start of a .txt file that is searched for a row of coordinates.
_PREVIEW_BYTES = 4096


@dataclass(frozen=True)
class Shape:
    """`name` is the same for one airplane in every release; `row` indexes an HDF5 file."""

    name: str
    path: Path
    row: int | None = None


def find_shapes(root: Path, synset: str = AIRPLANE_SYNSET, label: int = 0) -> list[Shape]:
    """Every shape of one category below `root`, once each, in a fixed order.

    Directories of other synsets are skipped; in HDF5 files the category is `label`.
    """
    paths = _list_files(root, synset)
    archives = {
        path: _list_archived_shapes(path, label)
        for path in paths
        if path.suffix.lower() in _ARCHIVE_SUFFIXES
    }
    # An HDF5 release keeps its lists of categories, parts and colors beside the archives.
    release_directories = {
        path.parent for path, file_shapes in archives.items() if file_shapes is not None
    }
    shapes: dict[str, Shape] = {}
    for path in paths:
        suffix = path.suffix.lower()
        if suffix in _ARCHIVE_SUFFIXES:
            file_shapes = archives[path] or []
        elif (flat := _FLAT_NAME.match(path.name)) and flat[1] != synset:
            continue
        elif suffix == ".txt":
            is_cloud = path.parent not in release_directories and _has_coordinates(path)
            file_shapes = [Shape(_get_shape_name(path), path)] if is_cloud else []
        elif suffix in (*_MESH_SUFFIXES, *_TABLE_SUFFIXES, ".npy"):
            file_shapes = [Shape(_get_shape_name(path), path)]
        else:
            continue
        for shape in file_shapes:
            shapes.setdefault(shape.name, shape)
    return sorted(shapes.values(), key=lambda shape: shape.name)


def read_points(shape: Shape, count: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """`count` points of the shape, (count, 3): its own, or drawn evenly over a mesh's surface."""
    with translate_read_errors(shape.path):
        if shape.row is not None:
            with h5py.File(shape.path) as file:
                table = Table(file["data"][shape.row])
        elif shape.path.suffix.lower() in _MESH_SUFFIXES:
            table = Table(_sample_mesh(shape.path, count, rng))
        else:
            table = _read_table(shape.path)
        points = split_point_columns(table)
        if has_amplitudes(points):
            raise FormatError(
                "it has amplitudes beside x, y and z, which a shape does not use: for scatterers "
                "in meters choose data=scatterers, or delete them"
            )
        if not points.has_z:
            raise FormatError("it has no column of z")
        if not np.ptp(points.positions, axis=0).any():
            raise FormatError("all of its points coincide")
    # A short cloud repeats each point before it repeats any twice.
    return points.positions[np.resize(rng.permutation(len(points.positions)), count)]


def read_scatterers(path: Path) -> tuple[NDArray[np.float64], NDArray[np.complex128]]:
    """Positions in meters, (scatterers, 3), and complex linear amplitudes, (scatterers,)."""
    with translate_read_errors(path), np.errstate(all="ignore"):
        points = split_point_columns(_read_table(path))
        amplitudes = compute_amplitudes(points)
        if not np.isfinite(amplitudes).all():
            index = np.isfinite(amplitudes).argmin()
            raise FormatError(f"its point {index + 1} has a missing or infinite amplitude or phase")
        if not amplitudes.any():
            raise FormatError("all of its amplitudes are zero")
    return points.positions, amplitudes


def _list_files(
    directory: Path, synset: str, ancestors: frozenset[Path] = frozenset()
) -> list[Path]:
    real = directory.resolve()
    if real in ancestors:
        return []
    files = []
    for entry in sorted(directory.iterdir()):
        if entry.name.startswith((".", "__MACOSX")):
            continue
        if not entry.is_dir():
            files.append(entry)
        elif entry.name == synset or not _SYNSET.fullmatch(entry.name):
            files += _list_files(entry, synset, ancestors | {real})
    return files


def _get_shape_name(path: Path) -> str:
    if path.stem.lower() == "model_normalized":
        return path.parents[1].name
    return path.parent.name if path.stem.lower() == "model" else _FLAT_NAME.sub("", path.stem)


def _list_archived_shapes(path: Path, label: int) -> list[Shape] | None:
    """None if the file is no archive of shapes."""
    try:
        with h5py.File(path) as file:
            if "data" not in file:
                return None
            rows = np.arange(len(file["data"]))
            if "label" in file:
                rows = rows[np.ravel(file["label"]) == label]
    except (OSError, IndexError) as error:
        raise InputError(f"{path} cannot be read as shapes: {error}") from error
    return [Shape(f"{path.stem}/{row}", path, int(row)) for row in rows]


def _has_coordinates(path: Path) -> bool:
    """Whether a `.txt` file starts with coordinates, rather than with a list of names or notes."""
    with path.open("rb") as file:
        lines = decode_text(file.read(_PREVIEW_BYTES)).splitlines()
    rows = (re.findall(r'[^\s,;|"]+', line) for line in lines)
    return any(len(row) >= 3 and all(map(_NUMBER.fullmatch, row[:3])) for row in rows)


def _read_table(path: Path) -> Table:
    reject_unsupported_format(path)
    if path.suffix.lower() not in (".npy", ".npz", ".mat", *_ARCHIVE_SUFFIXES):
        text = read_text(path)
        if not is_octave_text(text):
            return extract_table(parse_grid(text))
    with open_arrays(path) as arrays:
        numeric = [array for array in arrays.values() if array.dtype.kind in "fiuc"]
        if len(numeric) != 1:
            raise FormatError(f"it holds {len(numeric)} arrays of numbers, where one is expected")
        return Table(np.atleast_2d(numeric[0].load()))


def _sample_mesh(path: Path, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` points on the surface, or the vertices of a file with no faces."""
    import trimesh

    scene = trimesh.load_scene(path, process=False, skip_materials=True)
    mesh = scene.to_mesh()
    if len(mesh.faces) == 0:
        return np.concatenate([part.vertices for part in scene.geometry.values()])
    return trimesh.sample.sample_surface(mesh, count, seed=int(rng.integers(2**31)))[0]
