"""The constants that instruments and solvers store in place of unrecorded samples."""

# Conventional no-data markers. Each may have either sign.
SENTINELS = (999.0, 9999.0, 99999.0, 999999.0)
# Markers at or above this are NumPy's 1e20, netCDF's 9.97e36 and SCPI's 9.91e37.
MIN_OVERFLOW_MARKER = 0.99e20
# Relative spread of a constant modulus whose parts were written with four digits.
MODULUS_TOLERANCE = 2e-3
