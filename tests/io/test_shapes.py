import h5py
import numpy as np
import pytest

from isarlab import InputError
from isarlab.io.shapes import Shape, find_shapes, read_points

CLOUD = np.random.default_rng(0).uniform(-1, 1, (40, 3)).round(4)
# Two triangles at z = 0 and z = 1, the second with nine times the area.
MESH = "mtllib no.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nv 3 0 1\nv 0 3 1\nf 1 2 3\nf 4 5 6\n"


def read_seeded_points(shape, count=40):
    return read_points(shape, count, np.random.default_rng(0))


def assert_is_cloud(points):
    np.testing.assert_allclose(np.unique(points, axis=0), np.unique(CLOUD, axis=0), atol=1e-6)


@pytest.mark.parametrize(
    "layout",
    [
        "{}/{}/models/model_normalized.obj",
        "{}/{}/model.obj",
        "{}/points/{}.pts",
        "{}/{}.txt",
        "{}/train/{}.npy",
    ],
)
def test_each_release_layout_gives_only_the_airplanes(layout, tmp_path):
    (tmp_path / "synsetoffset2category.txt").write_text("Airplane\t02691156\nChair\t03001627\n")
    for synset, name in (("02691156", "b"), ("02691156", "a"), ("03001627", "chair")):
        path = tmp_path / layout.format(synset, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".obj":
            path.write_text(MESH)
        elif path.suffix == ".npy":
            np.save(path, CLOUD)
        else:
            np.savetxt(path, np.hstack([CLOUD, np.ones((40, 4 if path.suffix == ".txt" else 0))]))
    for root in (tmp_path, tmp_path / "02691156"):
        shapes = find_shapes(root)
        assert [shape.name for shape in shapes] == ["a", "b"]
    if layout.endswith(".obj"):
        assert read_seeded_points(shapes[0], 4000)[:, 2].mean() == pytest.approx(0.9, abs=0.02)
    else:
        assert_is_cloud(read_seeded_points(shapes[0]))


def test_hdf5_is_filtered_by_label(tmp_path):
    with h5py.File(tmp_path / "train0.h5", "w") as file:
        file["data"] = np.stack([CLOUD + 1, CLOUD, CLOUD + 2])
        file["label"] = [[4], [0], [4]]
    (shape,) = find_shapes(tmp_path)
    assert_is_cloud(read_seeded_points(shape))
    assert len(find_shapes(tmp_path, label=4)) == 2


@pytest.mark.parametrize(
    ("title", "separator", "decimal", "ending"),
    [
        ("", ",", ".", "\r\n"),
        ("", ", ", ".", "\n"),
        ("\ufeffx;y;z\n", ";", ",", "\n"),
        ("3 views of a jet\n\n", "\t", ",", "\n\n"),
        ("40\n", " ", ".", "\n"),
    ],
)
def test_common_text_dialects_are_read(title, separator, decimal, ending, tmp_path):
    rows = [separator.join(str(value).replace(".", decimal) for value in row) for row in CLOUD]
    (tmp_path / "JET.TXT").write_bytes((title + ending.join(rows)).encode())
    (shape,) = find_shapes(tmp_path)
    assert_is_cloud(read_seeded_points(shape))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.pts", "1 2 3\n4 5\n"),
        ("a.pts", "1 2 3\nnan 5 6\n"),
        ("a.pts", "n/a 2 3\n4 5 6\n7 8 9\n"),
        ("a.pts", "1 2\n3 4\n"),
        ("a.pts", "x y\n1 2\n3 4\n"),
        ("a.obj", "nothing"),
        ("a.npy", "nothing"),
    ],
)
def test_a_damaged_file_is_named(name, content, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=name):
        read_seeded_points(Shape("a", tmp_path / name))


def test_the_real_shapes_are_read(third_party):
    shapes = find_shapes(third_party / "shapes")
    assert len(shapes) == 13
    for shape in shapes:
        points = read_seeded_points(shape, 2048)
        assert len(np.unique(points, axis=0)) > 1900, shape


def test_a_flat_directory_of_every_category_gives_only_the_airplanes(tmp_path):
    for name in ("02691156-a", "03001627-chair", "02691156-b"):
        np.save(tmp_path / f"{name}.npy", CLOUD)
    assert [shape.name for shape in find_shapes(tmp_path)] == ["a", "b"]
    assert [shape.name for shape in find_shapes(tmp_path, "03001627")] == ["chair"]


def test_a_shape_with_amplitudes_is_rejected(tmp_path):
    np.savetxt(tmp_path / "a.xyz", np.c_[CLOUD, CLOUD[:, 0]])
    with pytest.raises(InputError, match="data=scatterers"):
        read_seeded_points(Shape("a", tmp_path / "a.xyz"))


def test_lists_beside_an_hdf5_release_are_not_read_as_shapes(tmp_path):
    (tmp_path / "release").mkdir()
    with h5py.File(tmp_path / "release/ply_data_train0.h5", "w") as file:
        file["data"] = CLOUD[None]
    (tmp_path / "release/color_partid_catid_map.txt").write_text("0 0.65 0.95 0.05 02691156 1\n")
    (tmp_path / "colors.txt").write_text("0: color [0.65, 0.95, 0.05] part 1 of 02691156\n")
    assert [shape.name for shape in find_shapes(tmp_path)] == ["ply_data_train0/0"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_header_decides_a_clouds_columns(encoding, tmp_path):
    rows = np.c_[np.arange(40), CLOUD[:, ::-1], np.ones(40)]
    header = "Aéronef\n\tz\ty\tx\tlabel"
    np.savetxt("a.txt", rows, delimiter="\t", header=header, comments="", encoding=encoding)
    assert_is_cloud(read_seeded_points(*find_shapes(tmp_path)))


def test_tabs_that_align_columns_are_not_read_as_empty_cells(tmp_path):
    rows = ("".join(str(v) + "\t" * (1 + (v > 0)) for v in row) for row in CLOUD)
    (tmp_path / "a.pts").write_text("\n".join(rows))
    assert_is_cloud(read_seeded_points(*find_shapes(tmp_path)))


def test_a_directory_named_by_date_is_not_read_as_synset(tmp_path):
    (tmp_path / "20240304").mkdir()
    np.save(tmp_path / "20240304" / "scan.npy", np.eye(3))
    assert [shape.name for shape in find_shapes(tmp_path)] == ["scan"]
