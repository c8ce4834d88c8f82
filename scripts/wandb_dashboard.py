"""Save isarlab's dashboard layout as a view of a W&B project. Needs the `dashboard` extra."""

import argparse
from typing import Any

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

CURVES = {
    "Training": ["train/loss", "train/lr", "train/gradient_norm", "train/phase"],
    "Validation": ["val/psnr", "val/complex_error_db", "val/converged"],
    "Solver": ["train/residual", "train/steps", "train/backward_residual", "train/backward_steps"],
}
IMAGES = ["images", "val/images"]
SCORES = ["test/psnr", "test/complex_error_db", "test/seconds"]


def build_dashboard(entity: str, project: str) -> workspaces.Workspace:
    """Return the unsaved workspace for the W&B project `entity`/`project`."""
    results: list[Any] = [panels.BarPlot(title=key, metrics=[key]) for key in SCORES]
    results += [
        panels.ScatterPlot(x=panels.Config(condition), y=panels.SummaryMetric("test/psnr"))
        for condition in ("data.ratio", "data.snr_db")
    ]
    contents: dict[str, list[Any]] = {
        "Results": [*results, panels.WeavePanelSummaryTable(table_name="results")],
        "Images": [panels.MediaBrowser(media_keys=[key], num_columns=1) for key in IMAGES],
        **{
            name: [panels.LinePlot(title=key, x="trainer/global_step", y=[key]) for key in keys]
            for name, keys in CURVES.items()
        },
    }
    sections = [
        workspaces.Section(name=name, panels=section_panels, is_open=True)
        for name, section_panels in contents.items()
    ]
    return workspaces.Workspace(entity=entity, project=project, name="isarlab", sections=sections)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entity", help="your W&B user or team")
    parser.add_argument("--project", default="isarlab")
    options = parser.parse_args()
    build_dashboard(options.entity, options.project).save()


if __name__ == "__main__":
    main()
