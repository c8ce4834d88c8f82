SMALL_MODEL = ["model=admmnet", "model.stages=1"]


def test_tensorboard_gets_curves_images_and_scores(train):
    directory, _ = train(*SMALL_MODEL, "logger=tensorboard", "training.validate_every=2")
    events = b"".join(path.read_bytes() for path in directory.glob("tensorboard/events*"))
    assert events.count(b"\x89PNG") == 2
    assert b"train/lr" in events and b"test/psnr" in events
