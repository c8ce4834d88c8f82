"""Idle threads yield their cores to other processes."""

import threading
from itertools import count

import pytest
import torch

from isarlab.fast import contention


@pytest.mark.skipif(not contention._SCHEDSTAT_PATH.exists(), reason="needs Linux")
@pytest.mark.parametrize("wait_s_per_poll", [0, 1])
def test_an_idle_team_runs_only_while_the_job_waits_for_a_core(wait_s_per_poll, monkeypatch):
    polls, team_events, enough_polls = count(), [], threading.Event()

    def get_wait_time():
        if (poll := next(polls)) > 5:
            enough_polls.set()
        return poll * wait_s_per_poll

    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(contention, "_POLL_INTERVAL_S", 0.001)
    monkeypatch.setattr(contention, "_read_wait_time_s", get_wait_time)
    monkeypatch.setattr(contention, "_run_idle_team", team_events.append)
    with contention.yield_cores_under_contention():
        assert enough_polls.wait(60)
    assert bool(team_events) == bool(wait_s_per_poll) and all(
        event.is_set() for event in team_events
    )
