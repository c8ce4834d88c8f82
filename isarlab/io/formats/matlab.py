"""Reader of MATLAB files before version 7.3, which validates them before SciPy parses them.

SciPy allocates whatever a file declares, and an unknown type code crashes the interpreter.
"""

import io
import math
import mmap
import struct
import zlib
from collections.abc import Iterator

from isarlab.io.errors import FormatError
from isarlab.io.formats.reader import ReadRequest
from isarlab.io.stored_array import NamedArray, SparseMatrix, list_nested_arrays
from isarlab.limits import MAX_SAMPLES, MAX_STORED_BYTES

# Sizes, from the MAT-file format specification.
_HEADER_BYTES = 128
_TAG_BYTES = 8
_VERSION_4_HEADER_BYTES = 20
# Of one real value, indexed by the precision digit of a version 4 type code.
_VERSION_4_ITEM_BYTES = (8, 4, 4, 2, 2, 1)
# Data element types, from the specification.
_MATRIX_TYPE = 14
_COMPRESSED_TYPE = 15
_NUMBER_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
# Array classes and flags, from the specification.
_CELL_CLASS = 1
_STRUCT_CLASS = 2
_SPARSE_CLASS = 5
_NUMERIC_CLASSES = range(6, 16)
_CLASS_MASK = 0xFF
_COMPLEX_FLAG = 0x800

# Levels of structs and cells inside each other.
_MAX_DEPTH = 32
_TOO_LARGE_REASON = "it declares more than {} MiB of arrays: name one variable"


def list_matlab_arrays(request: ReadRequest) -> Iterator[NamedArray]:
    """Load the requested variables, or all, and yield their arrays, also from structs and cells."""
    from scipy.io import loadmat

    names = None
    if request.names:
        names = {name.replace("{", ".").partition(".")[0] for name in request.names}
    # Memory-mapped, so that only the named variables of a large file are read.
    with request.path.open("rb") as file:
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    sparse_names: list[str] = []
    # Version 4 has no file header, and starts with a type code that contains zero bytes.
    if 0 in content[:4]:
        chunks = list(_select_version_4_variables(content, names, request.limit_factor))
    else:
        header, body = bytes(content[:_HEADER_BYTES]), content[_HEADER_BYTES:]
        byte_order = {b"IM": "<", b"MI": ">"}.get(header[_HEADER_BYTES - 2 :])
        if byte_order is None:
            raise FormatError("it is not a MATLAB file, or is truncated")
        chunks = [header]
        chunks += _select_version_5_variables(
            body, byte_order, names, request.limit_factor, sparse_names
        )
    variables = loadmat(io.BytesIO(b"".join(chunks)), simplify_cells=True) if chunks else {}
    variables |= dict.fromkeys(sparse_names, SparseMatrix())
    yield from list_nested_arrays(
        {name: value for name, value in variables.items() if not name.startswith("__")}
    )


def _select_version_4_variables(
    data: memoryview, names: set[str] | None, limit_factor: int
) -> Iterator[bytes]:
    """Yield the bytes of each variable among `names`, or of all if that is None."""
    remaining_bytes = max_bytes = limit_factor * MAX_STORED_BYTES
    while data:
        byte_order = "<" if struct.unpack_from("<I", data)[0] < 1000 else ">"
        code, rows, columns, is_complex, name_bytes = struct.unpack_from(byte_order + "5I", data)
        item_bytes = _VERSION_4_ITEM_BYTES[code // 10 % 10] * (2 if is_complex else 1)
        name_end = _VERSION_4_HEADER_BYTES + name_bytes
        size = name_end + rows * columns * item_bytes
        if size > len(data):
            raise FormatError(
                f"it is truncated: a variable declares {size:,} bytes, and {len(data):,} remain"
            )
        # The name ends with a zero byte.
        name = bytes(data[_VERSION_4_HEADER_BYTES : name_end - 1]).decode("latin-1")
        if names is None or name in names:
            if (remaining_bytes := remaining_bytes - size) < 0:
                raise FormatError(_TOO_LARGE_REASON.format(max_bytes >> 20))
            yield bytes(data[:size])
        data = data[size:]


def _select_version_5_variables(
    data: memoryview,
    byte_order: str,
    names: set[str] | None,
    limit_factor: int,
    sparse_names: list[str],
) -> Iterator[bytes]:
    """Yield each variable among `names`, or all if that is None, decompressed and validated.

    Sparse variables are skipped, and their names are appended to `sparse_names`.
    """
    remaining_bytes = max_bytes = limit_factor * MAX_STORED_BYTES
    for element_type, body in _iterate_elements(data, byte_order, is_padded=False):
        size, prefix = len(body), body
        if element_type == _COMPRESSED_TYPE:
            # The size, the flags and the name lie within the first 512 decompressed bytes.
            prefix = memoryview(zlib.decompressobj().decompress(body[:4096], 512))
            size, prefix = struct.unpack_from(byte_order + "I", prefix, 4)[0], prefix[_TAG_BYTES:]
        header = _iterate_elements(prefix, byte_order)
        array_class = struct.unpack_from(byte_order + "I", next(header)[1])[0] & _CLASS_MASK
        if array_class not in (_CELL_CLASS, _STRUCT_CLASS, _SPARSE_CLASS, *_NUMERIC_CLASSES):
            continue
        _dimensions, name = next(header), bytes(next(header)[1]).decode("latin-1")
        if not name or (names is not None and name not in names):
            continue
        if array_class == _SPARSE_CLASS:
            sparse_names.append(name)
            continue
        if (remaining_bytes := remaining_bytes - size) < 0:
            raise FormatError(_TOO_LARGE_REASON.format(max_bytes >> 20))
        if element_type == _COMPRESSED_TYPE:
            # One extra byte lets zlib verify its checksum, or reveals excess data.
            max_length = _TAG_BYTES + size + 1
            body = memoryview(zlib.decompressobj().decompress(body, max_length))[_TAG_BYTES:]
            if len(body) != size:
                raise FormatError(
                    f"it is truncated or damaged: the variable {name} does not decompress to the "
                    f"{size:,} bytes that it declares"
                )
        _validate_matrix(body, byte_order, limit_factor * MAX_SAMPLES, depth=0)
        yield struct.pack(byte_order + "II", _MATRIX_TYPE, len(body)) + body


def _validate_matrix(body: memoryview, byte_order: str, max_samples: int, depth: int) -> None:
    """Raise `FormatError` if a matrix element, or one nested in it, is unsafe for SciPy."""
    elements = list(_iterate_elements(body, byte_order))
    if not elements:
        return
    flags = struct.unpack_from(byte_order + "I", elements[0][1])[0]
    array_class = flags & _CLASS_MASK
    children = [content for code, content in elements if code == _MATRIX_TYPE]
    if depth > _MAX_DEPTH:
        raise FormatError(f"it is damaged, or nests more than {_MAX_DEPTH} structs and cells")
    if unknown_types := {code for code, _ in elements} - {*_NUMBER_TYPES, _MATRIX_TYPE}:
        raise FormatError(f"it is damaged: an element has the unknown type {min(unknown_types)}")
    if array_class in (_CELL_CLASS, _STRUCT_CLASS, *_NUMERIC_CLASSES):
        dimensions = elements[1][1]
        count = math.prod(struct.unpack(f"{byte_order}{len(dimensions) // 4}I", dimensions))
        if count > max_samples:
            raise FormatError(f"it declares an array of more than {max_samples:,} samples")
        has_fields = array_class == _STRUCT_CLASS and len(elements[4][1]) > 0
        if (array_class == _CELL_CLASS or has_fields) and len(children) < count:
            raise FormatError(
                f"it is damaged: a cell or struct declares {count:,} entries, and holds "
                f"{len(children):,}"
            )
    # The flags, the dimensions, the name, the real part and any imaginary part.
    expected_count = 5 if flags & _COMPLEX_FLAG else 4
    if array_class in _NUMERIC_CLASSES and (children or len(elements) != expected_count):
        raise FormatError(
            f"it is damaged: a numeric array has {len(elements)} elements, of which "
            f"{len(children)} are matrices, where {expected_count} and no matrix are expected"
        )
    for child in children:
        _validate_matrix(child, byte_order, max_samples, depth + 1)


def _iterate_elements(
    data: memoryview, byte_order: str, is_padded: bool = True
) -> Iterator[tuple[int, memoryview]]:
    """Yield each tagged element's type code and content."""
    while data:
        if len(data) < _TAG_BYTES:
            raise FormatError(
                f"it is truncated: an element's tag has {len(data)} of {_TAG_BYTES} bytes"
            )
        code, size = struct.unpack_from(byte_order + "II", data)
        if small_size := code >> 16:
            # The small element format packs up to 4 bytes of content into the tag.
            yield code & 0xFFFF, data[4 : 4 + min(small_size, 4)]
            size = 0
        elif _TAG_BYTES + size > len(data):
            raise FormatError(
                f"it is truncated: an element declares {size:,} bytes, and "
                f"{len(data) - _TAG_BYTES:,} remain"
            )
        else:
            yield code, data[_TAG_BYTES : _TAG_BYTES + size]
        padding = -size % _TAG_BYTES if is_padded else 0
        data = data[_TAG_BYTES + size + padding :]
