# Built-in aircraft with the variety of real echoes: what the shipped weights are trained on.
defaults:
  - aircraft
  - common/varied
