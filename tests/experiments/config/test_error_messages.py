import pytest
import torch


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("data.ratio=0", "data.ratio=0 .* above 0 and at most 1"),
        ("data.ratio=10", "data.ratio=10 .* above 0 and at most 1"),
        ("data.ratio=[0.5,0.1]", r"data.ratio=.*\[low,high\]"),
        ("data.snr_db=loud", "data.snr_db=loud .* number"),
        ("data.pattern=zigzag", "data.pattern=zigzag .* azimuth, range, both"),
        ("data.target.density=2", "data.target.density=2 .* at most 1"),
        ("data.ration=0.1", "data.ration is not a setting: .*data.ratio"),
        ("model=adn model.stage=2", "model.stage is not a setting: .*model.stages"),
        ("data.batch_size=4", "data.batch_size is not a setting: use training.batch_size"),
        ("+model.lr=0.1", "model.lr is not a setting: use optimizer.lr"),
        ("data.num_workers=4", "use hardware.workers"),
        ("ckpt_path=last.ckpt", "use weights=FILE .* hydra.run.dir"),
        ("debug", "use trainer.fast_dev_run=true"),
        ("ratio=0.1", r"did you mean data.ratio\?"),
        ("name=", "name='' .* printable text"),
        ("+model.color=1", "model.color is not a setting: .*width"),
        ("modle=adn", "modle is not a setting: .*model"),
        ("model=unet9", "model=unet9 .* adn, .*unet"),
        ("model.max_steps=0", "model.max_steps=0 .* 1 or more"),
        ("training.steps=-1", "training.steps=-1 .* 0 or more"),
        ("optimizer.lr=0", "optimizer.lr=0 .* above 0"),
        ("optimizer=lbfgs", "optimizer=lbfgs .* adam"),
        ("seed=1.5", "seed=1.5 .* an integer"),
        ("weights=adn", "add model=adn"),
        ("plugins=[absent.py]", "absent.py is not found"),
        pytest.param(
            "hardware=ddp training.batch_size=1",
            "training.batch_size=1 .* or more",
            marks=pytest.mark.skipif(torch.cuda.device_count() == 1, reason="one process"),
        ),
        ("data=shapenet", "data.root=.* directory"),
        ("data=shapenet data.root=.", r"data.root=\. holds 0 shapes"),
        ("data=measured", "data.path=.* recording"),
        pytest.param(
            "hardware=cuda",
            "hardware=cuda needs a GPU.* cpu",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_invalid_setting_is_a_one_line_error_before_any_work(
    overrides, message, launch, tmp_path, capsys
):
    with pytest.raises(SystemExit, match=message) as stop:
        launch(*overrides.split())
    assert "\n" not in str(stop.value)
    assert capsys.readouterr() == ("", "")
    assert not list(tmp_path.rglob("curves"))
