import pytest

from isarlab.experiments.launchers import environment as launch_environment


@pytest.mark.parametrize("visible", [None, "2,3"])
def test_submitit_local_jobs_get_the_visible_gpus(visible, monkeypatch):
    environment = {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}
    monkeypatch.setattr(launch_environment.os, "environ", environment)
    launch_environment.record_visible_gpus()
    environment.update(SUBMITIT_EXECUTOR="local", CUDA_VISIBLE_DEVICES="")
    launch_environment.restore_visible_gpus({"gpus_per_node": None})
    assert environment.get("CUDA_VISIBLE_DEVICES") == visible
