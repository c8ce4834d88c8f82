"""Detection and removal of jammed pulses and frequencies."""
