"""Keeping OpenMP's idle threads from occupying the cores that another program needs."""

import os

# Iterations of busy waiting after each operation; GNU OpenMP's default is 300,000. If another
# process has one thread's core, every operation then waits for the scheduler. This many still
# bridge the usual pause between two operations, which sleeping at once would slow.
_SPIN_COUNT = 30_000


def limit_spin_count() -> None:
    """Set `GOMP_SPINCOUNT` in the environment, unless it or `OMP_WAIT_POLICY` is set already.

    This is for a command's entry point, and has an effect only before torch is imported.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(_SPIN_COUNT))
