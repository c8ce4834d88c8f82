"""Avoiding page faults from the C allocator in every layer."""

from functools import cache

import torch

# Bytes: just under 32 MiB, the largest block that raises glibc's dynamic mmap threshold.
_BLOCK_BYTES = 31 << 20


@cache
def retain_freed_memory() -> None:
    """Make glibc reuse freed memory, by allocating and freeing one large block, once.

    Until it has seen such a block freed, glibc returns freed memory to the system, and each layer
    faults it in again. That costs `reconstruct` about 12% of its CPU time at 256×256. The block is
    never written, so it costs nothing, and no allocator option is set.
    """
    torch.empty(_BLOCK_BYTES, dtype=torch.uint8, device="cpu")
