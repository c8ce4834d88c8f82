"""The quantity and the unit that a column's title names, as in "Freq [GHz]" or "mag_db"."""

import math
import re
from dataclasses import dataclass
from enum import Enum

import numpy as np

from isarlab.io.errors import FormatError


class Quantity(Enum):
    """Each value is a pattern of synonyms. The first that occurs in a title decides, so that
    "Re(E_theta)" is a real part and "range_std" is no range. German and French words are spelled
    without their accented letters."""

    IGNORED = "std|sigma[xyz]|error|err|normal|n[xyz]|noise|snr|label|part|name|note|comment"
    REAL = "re|[a-z]*real[a-z]*|inphase|re?elle?"
    IMAGINARY = "im|[a-z]*imag[a-z]*|quadrature"
    PHASE = "phase|pha|phs|ph|arg|argument|phasenwinkel"
    POWER = "rcs|sigma|power|pwr|leistung|puissance"
    AMPLITUDE = "amplitude|ampl|amp|magnitude|mag|abs|modulus|module|betrag|reflectivity"
    LEVEL = "level|intensity|strength|pegel|niveau"
    X = "x|xpos|posx|crossrange"
    Y = "y|ypos|posy"
    Z = "z|zpos|posz|height|ho?e?he|hauteur"
    RANGE = "range|downrange|entfernung"
    PULSE = "pulses?|puls|impulsion|chirp|slowtime"
    INDEX = "index|idx|id|no|nr|number|row|column|unnamed"
    FREQUENCY = "fre?q[a-z]*|f"
    ASPECT = "azimuth?|azim|az|aspect|elevation|elev|el|rotation|turntable|yaw|drehwinkel"
    ANGLE = "angle|angles|ang|phi|theta|winkel"
    I = "i"  # noqa: E741
    Q = "q"


FAST_AXES = (Quantity.FREQUENCY, Quantity.RANGE)
ANGLES = (Quantity.ASPECT, Quantity.ANGLE)
LABELS = (Quantity.IGNORED, Quantity.INDEX, Quantity.PULSE)
METERS_PER_UNIT = {
    "m": 1,
    "cm": 0.01,
    "mm": 0.001,
    "um": 1e-6,
    "km": 1000,
    "ft": 0.3048,
    "inch": 0.0254,
}
RADIANS_PER_UNIT = {"rad": 1, "mrad": 0.001, "deg": math.pi / 180}
_UNIT_SPELLINGS = {
    "db": "db[a-z]{0,3}|de?[cz]ibels?",
    "sqm": "sqm",
    "linear": "lin|linear",
    "deg": "deg|degs|degre{0,2}s?|grad",
    "rad": "rad|rads|radians?",
    "mrad": "mrad",
    "hz": "[kmgt]?hz",
    "cm": "cm|centimet(?:er|re)s?",
    "mm": "mm|millimet(?:er|re)s?",
    "um": "um|microns?",
    "km": "km",
    "ft": "ft|feet",
    "inch": "inch|inches",
    "m": "m|met(?:er|re)s?",
    "unsupported": "lambda|yd|yards?|dm|nm",
}
_ANY_UNIT = "|".join(_UNIT_SPELLINGS.values())
_QUANTITY_OF_UNIT = {
    "db": Quantity.LEVEL,
    "sqm": Quantity.POWER,
    "hz": Quantity.FREQUENCY,
    **dict.fromkeys(RADIANS_PER_UNIT, Quantity.ANGLE),
}
# Applied in order, to reduce a title to words.
_REWRITES = (
    (
        r"(?i)^(\|.*\||abs\(.*\)|mag[a-z]*)( ?(\.?\^|\*\*) ?2|²|\ufffd|[_ ]?squared)",
        "power linear ",
    ),
    (r"(?<=[a-z])(?=[A-Z])(?!B|Hz)", " "),
    (r"(?i)(?<![a-z])m(\^?2|²|\ufffd)", " sqm"),
    (r"[µμ]|\ufffd(?=m\b)", "u"),
    ("λ", " lambda "),
    (r"°|º", " deg "),
    # A degree sign in a legacy code page does not decode.
    (r"(?<!\w)\ufffd(?!\w)", " deg "),
    (r"(?i)[(\[_]in[)\]]?$", " inch"),
    (r"(?i)(?<![a-z])(cross|down|in|slow)[-_ ](range|phase|time)", r"\1\2"),
    (r"(?i)(real|imag|imaginary)[-_ ]?part", r"\1"),
    (r"(?i)log ?mag[a-z]*", " mag db "),
    (r"(?i)^\|.*\|", "abs "),
    # Accented letters, combining accents, and either as a legacy code page leaves them.
    (r"[À-ÿ\u0300-\u036f\ufffd]", ""),
)
# Allowance for a phase of ±π or ±180° that was rounded when it was written.
_ROUNDING_FACTOR = 1.002


@dataclass(frozen=True)
class Column:
    """A column's `title`, and the `quantity` and `unit` that it names, or None for either."""

    title: str
    quantity: Quantity | None
    unit: str | None


def parse_title(title: str) -> Column:
    """The quantity and the unit in `title`. The unit has one spelling, such as "db" or "deg"."""
    text = title
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    words = re.findall(r"[a-z]+", text.lower())
    names = "|".join(quantity.value for quantity in Quantity)
    # Separate a unit that follows its name directly, as in "freqghz", unless it ends a name.
    words = [
        part
        for word in words
        for match in [re.fullmatch(f"({names})({_ANY_UNIT})??", word)]
        for part in (filter(None, match.groups()) if match else [word])
    ]

    def has_word(pattern: str) -> bool:
        return any(re.fullmatch(pattern, word) for word in words)

    unit = next((unit for unit, pattern in _UNIT_SPELLINGS.items() if has_word(pattern)), None)
    quantity = next((quantity for quantity in Quantity if has_word(quantity.value)), None)
    # These words also qualify other quantities, as in "E_theta (dB)" or "X band (GHz)".
    is_qualifier = quantity in (Quantity.X, Quantity.Y, Quantity.Z, Quantity.ANGLE)
    if unit in _QUANTITY_OF_UNIT and (quantity is None or is_qualifier):
        quantity = _QUANTITY_OF_UNIT[unit]
    return Column(title, quantity, unit)


def is_unit(text: str) -> bool:
    """Whether a header cell is only a unit, which belongs to the title beside or above it."""
    return bool(re.fullmatch(rf"[(\[].*[)\]]|°|m\^?2|{_ANY_UNIT}", text.lower()))


def convert_to_amplitude(column: Column, values: np.ndarray) -> np.ndarray:
    """Linear amplitudes from a column of amplitudes, powers or decibels."""
    if column.unit == "db":
        return 10 ** (values / 20)
    if column.quantity is not Quantity.POWER and column.unit != "sqm":
        return values
    if column.unit not in ("sqm", "linear") or (values < 0).any():
        raise FormatError(
            f'its column "{column.title}" must be in dB, or a non-negative power: name the unit, '
            "as in rcs_dbsm or rcs_m2"
        )
    return np.sqrt(values)


def convert_to_radians(column: Column, values: np.ndarray) -> np.ndarray:
    """A phase column's values in radians. With no unit, they must span over half a circle."""
    if column.unit in RADIANS_PER_UNIT:
        return values * RADIANS_PER_UNIT[column.unit]
    for unit in ("rad", "deg"):
        radians = values * RADIANS_PER_UNIT[unit]
        if math.pi < np.nanmax(radians) - np.nanmin(radians) <= math.tau * _ROUNDING_FACTOR:
            return radians
    raise FormatError(
        f'its column "{column.title}" may be in degrees or radians: name the unit, as in '
        "phase_deg or phase_rad"
    )
