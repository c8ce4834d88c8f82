"""Training runs and sweeps. Each module imports only from the rows below its own.

external_methods   `isarlab export` and `isarlab score`
launch             the Hydra entry point
runs/              executing, checkpointing and resuming one run
experiment         the objects that a config describes
tracking/          CSV, W&B and other loggers
job, job_names     one job of a command, and what it is called
launchers/         devices, DDP and scheduler signals
config/            defaults, overrides and validation
"""
