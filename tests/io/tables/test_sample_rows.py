"""Tables with one sample in each row: the header decides what the columns are."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from isarlab import InputError, read_echo, read_recording

ECHO = np.random.default_rng(0).normal(size=(12, 16, 2)).view(complex)[..., 0]
GHZ, DEGREES = np.meshgrid(9 + np.arange(12) / 320, (np.arange(16) - 8) / 10, indexing="ij")
COLUMNS = {
    "f": GHZ,
    "a": DEGREES,
    "re": ECHO.real,
    "im": ECHO.imag,
    "z": ECHO,
    "abs": abs(ECHO),
    "power": abs(ECHO) ** 2,
    "db": 20 * np.log10(abs(ECHO)),
    "deg": np.angle(ECHO, deg=True),
    "rad": np.angle(ECHO),
    "index": np.arange(ECHO.size),
    "constant": np.full(ECHO.size, 90),
    "text": np.full(ECHO.size, "HH"),
}
SMALL_ECHO = np.random.default_rng(0).normal(size=(9, 6, 2)).round(3).view(complex)[..., 0]


def write_table(header, names, separator=",", decimal=".", encoding="utf-8", **changes):
    columns = [np.ravel((COLUMNS | changes)[name]) for name in names.split()]
    rows = (separator.join(map(str, row)) for row in zip(*columns, strict=True))
    body = "\n".join(rows).replace(".", decimal)
    Path("table.csv").write_text(f"{header}\n{body}\n", encoding=encoding)
    return "table.csv"


@pytest.mark.parametrize(
    ("header", "names", "options"),
    [
        ("freq_ghz,angle_deg,mag_db,phase_deg", "f a db deg", {}),
        ("PHASE (RAD),RCS (dBsm),Azimuth,Frequency", "rad db a f", {}),
        ("FreqGHz,AzDeg,magdb,phasedeg", "f a db deg", {}),
        ("f,angle,magnitude,phase", "f a abs deg", {}),
        ("f,angle,|E|,arg(E)", "f a abs rad", {}),
        ("f,angle,RCS [m^2],phase", "f a power rad", {}),
        ("f;Phi;S21 (dB);S21 (°)", "f a db deg", {"separator": ";", "decimal": ","}),
        ("f,az,RCS (m²),Phase (°)", "f a power deg", {"encoding": "cp1252"}),
        (
            '"Freq [GHz]","Theta [deg]","Phi [deg]","dB(S(1,1))","ang_deg(S(1,1))"',
            "f constant a db deg",
            {},
        ),
        (
            "Run 3 of 4\n# Freq [GHz] Az [deg] Mag [dB] Phase [deg]\n-----",
            "f a db deg",
            {"separator": " "},
        ),
        ("Frequency,Angle,Magnitude,Phase\nGHz,deg,dB,deg", "f a db deg", {}),
        ("f\tangle\tIm(E_phi)\tRe(E_phi)", "f a im re", {"separator": "\t", "encoding": "utf-16"}),
        (",pol,freq,position,Q,I,rcs_db", "index text f a im re db", {}),
        ("Frequency versus angle sweep", "f a re im", {"separator": " "}),
        ("freq_ghz,angle_deg,field", "f a z", {}),
        (",field,phi,freq", "index z a f", {}),
        ("", "f a z", {}),
    ],
)
def test_the_header_decides_columns_and_units(header, names, options):
    np.testing.assert_allclose(read_echo(write_table(header, names, **options)), ECHO)


def test_a_complex_array_of_samples_is_gathered():
    np.save("table.npy", np.stack([GHZ, DEGREES, ECHO], axis=-1).reshape(-1, 3))
    np.testing.assert_allclose(read_echo("table.npy"), ECHO)


def test_a_range_column_sets_the_domain():
    recording = read_recording(write_table("pulse,range_m,i,q", "a f re im"))
    assert recording.layout.domain == "range"
    np.testing.assert_allclose(recording.echo, ECHO)


@pytest.mark.parametrize(
    ("header", "names"),
    [("f,az,hh,vv", "f a other z"), ("f,az,hh_db,hh_deg,vv_db,vv_deg", "f a abs rad db deg")],
)
def test_one_of_several_values_is_chosen_by_number(header, names):
    path = write_table(header, names, other=2 * ECHO)
    with pytest.raises(InputError, match=r"several values.*--columns 1,2,3,"):
        read_echo(path)
    columns = (1, 2, 4, 4) if "z" in names else (1, 2, 5, 6)
    np.testing.assert_allclose(read_echo(path, columns=columns), ECHO)


@pytest.mark.parametrize(
    ("header", "names", "cause"),
    [
        ("", "f a db deg", "add a header.*mag_db,phase_deg"),
        ("", "f a db rad", "add a header.*mag_db,phase_deg"),
        ("f,angle,rcs,phase", "f a power deg", "rcs_dbsm or rcs_m2"),
        ("f,angle,mag,phase", "f a db deg", "negative magnitudes"),
        ("f,angle,rcs_dbsm", "f a db", "no column of phase"),
        ("theta,phi,re,im", "f a re im", "both angles"),
    ],
)
def test_an_ambiguous_table_is_rejected_with_the_cause(header, names, cause):
    with pytest.raises(InputError, match=cause):
        read_echo(write_table(header, names))


@pytest.mark.parametrize(
    ("title", "angles"),
    [
        ("angle", DEGREES % 360),
        ("angle_deg", DEGREES % 360 - 180),
        ("angle_rad", np.radians(DEGREES % 360)),
        ("angle", np.radians(DEGREES % 360 - 180)),
        ("angle", np.round(DEGREES * 225 + 180, 6)),
        ("angle", np.round(DEGREES / 0.3, 2)),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_wrapped_descending_and_rounded_angles(title, angles, step):
    changes = {"a": angles[:, ::step], "z": ECHO[:, ::step]}
    np.testing.assert_allclose(read_echo(write_table(f"f,{title},E", "f a z", **changes)), ECHO)


@pytest.mark.parametrize("last_ghz", [9.4, 10, 18])
def test_logarithmic_frequencies_are_rejected(last_ghz):
    frequencies = np.geomspace(9, last_ghz, 12)
    with pytest.raises(InputError, match="unevenly spaced"):
        read_echo(write_table("f,angle,re,im", "f a re im", f=frequencies.repeat(16)))
    np.savetxt("matrix.txt", np.c_[frequencies, ECHO])
    with pytest.raises(InputError, match="unevenly spaced"):
        read_echo("matrix.txt")


@pytest.mark.parametrize("outlier", [400, 8000])
def test_outlying_axis_values_allocate_no_large_matrix(outlier):
    frequencies, angles = np.meshgrid(*[np.r_[:8, outlier]] * 2)
    path = write_table("f,pulse,E", "f a z", f=frequencies, a=angles, z=ECHO[:9, :9])
    tracemalloc.start()
    with pytest.raises(InputError, match="outlier"):
        read_echo(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2**20


@pytest.mark.parametrize(
    ("header", "names", "fill"),
    [
        ("mag_db,phase_deg", "db deg", {"db": -241}),
        ("mag_db,phase", "db deg", {"db": -999, "deg": -999}),
        ("mag,phase_deg", "abs deg", {"abs": -9999}),
        ("re,im", "re im", {"re": 9.91e37, "im": 9.91e37}),
        ("re,im", "re im", {"re": "", "im": ""}),
    ],
)
def test_unrecorded_samples_are_missing(header, names, fill):
    mask = np.broadcast_to(np.arange(16) > 9, ECHO.shape).copy()
    mask[7:, -1] = False
    changes = {name: np.where(mask, COLUMNS[name].astype(object), v) for name, v in fill.items()}
    recording = read_recording(write_table(f"f,angle,{header}", f"f a {names}", **changes))
    np.testing.assert_array_equal(recording.mask, mask)
    np.testing.assert_allclose(recording.echo, ECHO * mask)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Winkel [Grad];Frequenz;Betrag;Phase [Grad]", "a f abs deg"),
        ("Azimut;Fréquence;Partie imaginaire;Partie réelle", "a f im re"),
        ("Angle;Fréquence;Module;Argument (degrés)", "a f abs deg"),
        ("f;az;|S21|²;phase", "f a power deg"),
        ("f;az;mag^2;phase", "f a power deg"),
        ("f;az;Level (dBµV);phase", "f a db deg"),
    ],
)
def test_titles_in_other_languages_and_units(header, names, encoding):
    np.testing.assert_allclose(read_echo(write_table(header, names, ";", ",", encoding)), ECHO)


def test_a_pulse_column_is_the_slow_axis():
    bins, pulses = np.indices(ECHO.shape)
    path = write_table("pulse,bin,I,Q", "a f re im", f=bins, a=pulses)
    recording = read_recording(path, domain="range")
    np.testing.assert_allclose(recording.echo, ECHO)
    assert "2 as sample, 1 as pulse" in recording.sample_columns


@pytest.mark.parametrize(
    ("preamble", "row", "is_transposed"),
    [
        ('#Frequency: {0:.8E}\n#No. of Phi Samples: 16\n# "Phi" "Re(E)" "Im(E)"', "{1} {2} {3}", 0),
        ("#Parameters = {{w=3; phi={1}}}\n#Frequency/GHz\tRe\tIm", "{0}\t{2}\t{3}", 1),
        ("freq,az,re,im", "{0},{1},{2},{3}", 0),
    ],
)
def test_blocks_of_rows(preamble, row, is_transposed):
    blocks = np.stack([GHZ, DEGREES, ECHO.real, ECHO.imag], axis=-1).swapaxes(0, is_transposed)
    lines = []
    for block in blocks:
        lines += [preamble.format(*block[0]), *(row.format(*sample) for sample in block)]
    Path("table.ffe").write_text("\n".join(lines))
    np.testing.assert_allclose(read_echo("table.ffe"), ECHO)


def test_a_table_with_one_sample_in_each_row():
    f, a = np.meshgrid(np.linspace(9e9, 1e10, 9), np.linspace(-2, 3, 6), indexing="ij")
    fields = {
        "phi": a,
        "theta": 0 * a + 90,
        "freq": f,
        "im": SMALL_ECHO.imag,
        "re": SMALL_ECHO.real,
    }
    fields["rcs_db"] = 20 * np.log10(abs(SMALL_ECHO))

    def write_shuffled_rows(names, has_header=False):
        rows = np.stack([fields[name].ravel() for name in names.split()], axis=1)
        np.savetxt(
            "t.txt", np.random.default_rng(0).permutation(rows), header=names if has_header else ""
        )
        return "t.txt"

    for names in ("freq phi re im", "phi theta freq re im"):
        np.testing.assert_allclose(read_echo(write_shuffled_rows(names)), SMALL_ECHO)
    recording = read_recording(write_shuffled_rows(" ".join(fields), has_header=True))
    np.testing.assert_allclose(recording.echo, SMALL_ECHO)
    assert "3 as frequency, 1 as angle, 5 as real, 4 as imaginary" in recording.sample_columns
    for names in (" ".join(fields), "freq phi rcs_db re"):
        with pytest.raises(InputError, match="--columns"):
            read_echo(write_shuffled_rows(names, has_header=names.endswith("re")))
    np.testing.assert_allclose(
        read_echo(write_shuffled_rows(" ".join(fields)), columns=(3, 1, 5, 4)), SMALL_ECHO
    )
