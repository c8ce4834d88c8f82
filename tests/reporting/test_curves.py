"""Curves of scores."""

from isarlab.reporting.curves import describe_selected_depths, draw_curve_figures
from isarlab.reporting.selection import rename_methods
from isarlab.reporting.sweep import read_sweep


def test_the_epoch_axis_counts_accumulated_batches(add_run, update_config, tmp_path):
    run = add_run("unet")
    trainer = {"accumulate_grad_batches": 2}
    update_config(run, data={"train_scenes": 16}, training={"batch_size": 4}, trainer=trainer)
    (run.path / "curves/version_0").mkdir(parents=True)
    rows = "step,val/psnr,val/complex_error_db\n1,20,-1\n3,21,-2\n5,22,-3\n"
    (run.path / "curves/version_0/metrics.csv").write_text(rows)
    ((_, figure),) = draw_curve_figures(read_sweep(tmp_path))
    assert list(figure.axes[0].lines[0].get_xdata()) == [1, 2, 3]


def test_ten_long_labels_leave_the_panels_their_size(add_run, tmp_path):
    for index in range(10):
        for ratio in (0.5, 0.25):
            add_run(f"_{index} ${'a method with a very long name ' * 3}$", ratio)
    ((_, figure),) = draw_curve_figures(read_sweep(tmp_path))
    figure.draw_without_rendering()
    legend = figure.legends[0].get_window_extent()
    assert len(figure.legends[0].get_texts()) == 10
    assert all(figure.bbox.contains(*corner) for corner in legend.corners())
    for axes in figure.axes:
        assert min(axes.bbox.size) > 2 * figure.dpi
        assert not legend.overlaps(axes.get_tightbbox())


def test_a_renamed_sweep_over_stages_keeps_its_curve_and_its_depth(add_run, tmp_path):
    for stages, loss in enumerate([0.8, 0.5, 0.499], start=1):
        run = add_run("adn", stages=stages)
        run.write_status("finished", training={"loss": loss, "loss_name": "relative"})
    groups = rename_methods(read_sweep(tmp_path), ["adn=Deep net"])
    ((caption, figure),) = draw_curve_figures(groups)
    assert caption == "Against stages"
    assert list(figure.axes[0].lines[0].get_xdata()) == [1, 2, 3]
    (sentence,) = describe_selected_depths(groups)
    assert sentence.endswith("for Deep net at ratio 0.5, 20 dB: 3")
