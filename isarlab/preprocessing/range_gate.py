"""Selection of a contiguous run of range cells."""

from dataclasses import replace

from isarlab.errors import InputError
from isarlab.preprocessing.state import EchoState


def apply_range_gate(state: EchoState, gate: slice, sample_count: int) -> EchoState:
    """`state` as range profiles, with only the cells in `gate`.

    `gate` indexes the caller's `sample_count` range samples, of which pulse compression may have
    left fewer.
    """
    start, stop, step = gate.indices(sample_count) if isinstance(gate, slice) else (0, 0, 0)
    if step != 1 or start >= stop or (gate.stop or 0) > sample_count:
        raise InputError(
            f"gate={gate} is not allowed: use a run of range samples within 0:{sample_count}"
        )
    if state.aperture.mask.shape[1] > 1:
        raise InputError("a range gate needs every frequency of a pulse, but the mask lacks some")
    cell_count, pulse_count = state.aperture.shape
    start, stop = start * cell_count // sample_count, -(-stop * cell_count // sample_count)
    shape = stop - start, pulse_count
    return replace(
        state,
        echo=state.aperture.to_profiles(state.echo)[:, start:stop].contiguous(),
        aperture=replace(state.aperture, shape=shape, domain="range"),
        recorded_shape=shape,
        first_cell=state.first_cell + start,
        jammed_frequencies=state.jammed_frequencies[:, start:stop],
        ungated_cell_count=cell_count if stop - start < cell_count else None,
    )
