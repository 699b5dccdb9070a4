"""What `unbraid train` does, from the user's files to a run with its report."""

from unbraid.core.processes import is_first
from unbraid.modalities.base import Dotted
from unbraid.planning.photographs import with_backbone
from unbraid.readers.read_options import ReadOptions
from unbraid.report.run_page import write_report
from unbraid.runs.fitting import plan_for
from unbraid.runs.folder import RunFolder
from unbraid.runs.resuming import fit_in, save, settings_for
from unbraid.scoring.scores import Evaluation
from unbraid.sources.opening import open_data


def train(
    data: str, options: ReadOptions | None, settings: Dotted, folder: RunFolder, resume: bool
) -> Evaluation | None:
    """Trains into a claimed folder. Of several processes, only the first gives the scores."""
    dataset = open_data(data, options)
    chosen = with_backbone(dataset, settings_for(folder, settings, resume), to_train=True)
    plan = plan_for(dataset, chosen)
    run = fit_in(folder, plan, resume)
    save(run, folder)  # before scoring, so that no fault there can cost the model
    return write_report(run, folder) if is_first() else None
