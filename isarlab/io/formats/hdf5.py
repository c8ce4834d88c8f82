"""Reader of HDF5 files, which include MATLAB's version 7.3 and Octave's -hdf5.

The functions import h5py themselves, so that reading any other format does not load it.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from isarlab.io.errors import FormatError
from isarlab.io.formats.octave import expand_octave_range
from isarlab.io.formats.reader import ReadRequest
from isarlab.io.stored_array import SPARSE_ARRAY, NamedArray, StoredArray

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# Groups and datasets in one file, and elements in one cell array.
_MAX_NODES = 100_000
_MATLAB_INTERNAL_GROUPS = (b"#refs#", b"#subsystem#")


def find_hdf5_offset(path: Path) -> int | None:
    """The byte offset of the HDF5 signature, or None if the file has none.

    The signature is at 0, or after a user block of 512 bytes times a power of two.
    """
    with path.open("rb") as file:
        for offset in (0, *(1 << bit for bit in range(9, path.stat().st_size.bit_length()))):
            file.seek(offset)
            if file.read(len(_SIGNATURE)) == _SIGNATURE:
                return offset
    return None


def list_hdf5_arrays(request: ReadRequest) -> Iterator[NamedArray]:
    """Yield the file's datasets without loading them. Links to other files are not followed."""
    import h5py

    if (offset := find_hdf5_offset(request.path)) is None:
        raise FormatError("it is not an HDF5 file")
    is_matlab_file = offset > 0 and request.path.suffix.lower() == ".mat"
    file = request.exit_stack.enter_context(h5py.File(request.path, "r"))
    visited_ids: set[int] = set()
    soft_links: list[tuple[str, Any]] = []

    def list_node(name: str, node: Any, is_linked: bool) -> Iterator[NamedArray]:
        """`is_linked` is true if a soft link led to `node`."""
        is_visited = hash(node.id) in visited_ids
        visited_ids.add(hash(node.id))
        if len(visited_ids) > _MAX_NODES:
            raise FormatError(f"it holds more than {_MAX_NODES:,} objects")
        if "MATLAB_sparse" in node.attrs:
            yield name, SPARSE_ARRAY
        elif isinstance(node, h5py.Group) and "OCTAVE_NEW_FORMAT" in node.attrs:
            if not is_visited:
                yield from list_octave_variable(name, node)
        elif isinstance(node, h5py.Group) and (is_linked or not is_visited):
            yield from list_group(name, node, is_linked)
        elif not _is_internal_dataset(node):
            return
        elif h5py.check_ref_dtype(node.dtype) is h5py.Reference:
            if not is_visited and node.shape and node.size <= _MAX_NODES:
                cells = node[()].ravel()
                for index, cell in enumerate(cells, start=1):
                    cell_name = f"{name}{{{index}}}" if len(cells) > 1 else name
                    if cell:
                        yield from list_node(cell_name, file[cell], is_linked)
        elif node.shape:
            is_reversed = is_matlab_file or "MATLAB_class" in node.attrs
            yield name, _wrap_dataset(node, is_reversed, is_alias=is_visited)

    def list_group(name: str, group: Any, is_linked: bool) -> Iterator[NamedArray]:
        for key in group.id:
            member_name = f"{name}.{key.decode(errors='replace')}".removeprefix(".")
            link_type = group.id.links.get_info(key).type
            if link_type == h5py.h5l.TYPE_SOFT and not is_linked:
                soft_links.append((member_name, _resolve_path(group, group.id.links.get_val(key))))
            elif link_type == h5py.h5l.TYPE_HARD and key not in _MATLAB_INTERNAL_GROUPS:
                member = group[key]
                # Subgroups are skipped behind a soft link, because they could form a cycle.
                if not (is_linked and isinstance(member, h5py.Group)):
                    yield from list_node(member_name, member, is_linked)

    def list_octave_variable(name: str, group: Any) -> Iterator[NamedArray]:
        """Octave stores a variable as a group of its `type` and its `value`."""
        type_node, value = (_resolve_path(group, key) for key in (b"type", b"value"))
        type_name = (
            type_node[()] if _is_internal_dataset(type_node) and not type_node.shape else b""
        )
        if b"sparse" in type_name:
            yield name, SPARSE_ARRAY
        elif type_name == b"cell":
            keys = [key for key in value.id if key.startswith(b"_")]
            for index, key in enumerate(sorted(keys, key=lambda key: (len(key), key)), start=1):
                cell_name = f"{name}{{{index}}}" if len(keys) > 1 else name
                yield from list_node(cell_name, _resolve_path(value, key), is_linked=False)
        elif type_name.endswith(b"struct"):
            yield from list_node(name, value, is_linked=False)
        elif type_name.endswith(b"range") and _is_internal_dataset(value) and not value.shape:
            yield name, StoredArray.from_array(expand_octave_range(*value[()].item()[:3]))
        elif type_name.endswith(b"matrix") and _is_internal_dataset(value):
            yield name, _wrap_dataset(value, is_reversed=True, is_alias=False)

    yield from list_node("", file, is_linked=False)
    for name, target in soft_links:
        if target is not None:
            yield from list_node(name, target, is_linked=True)


def _wrap_dataset(dataset: Any, is_reversed: bool, is_alias: bool) -> StoredArray:
    """`is_reversed` is true for MATLAB and Octave, which store the axes in reverse order."""
    return StoredArray(
        dataset.shape[::-1] if is_reversed else dataset.shape,
        dataset.dtype,
        lambda: dataset[()].T if is_reversed else dataset[()],
        is_alias=is_alias,
    )


def _is_internal_dataset(node: Any) -> bool:
    """Whether `node` is a dataset whose values lie in its own file."""
    import h5py

    return isinstance(node, h5py.Dataset) and not node.external and not node.is_virtual


def _resolve_path(group: Any, path: bytes) -> Any:
    """The node at `path` from `group`, or None unless every link on that path is a hard link."""
    import h5py

    node = group.file if path.startswith(b"/") else group
    for part in filter(None, path.split(b"/")):
        links = node.id.links if isinstance(node, h5py.Group) else None
        if not links or not links.exists(part) or links.get_info(part).type != h5py.h5l.TYPE_HARD:
            return None
        node = node[part]
    return node
