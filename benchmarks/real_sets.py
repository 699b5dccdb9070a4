"""The real data sets of the benchmarks. docs/results.md says what the data folder must hold."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from unbraid.data.dataset import Dataset
from unbraid.datasets import digits
from unbraid.datasets.styles import CORRUPTION_SHARES, CORRUPTIONS
from unbraid.pipeline.plan import make_plan
from unbraid.pipeline.sources import open_data
from unbraid.pipeline.vectors import vectors_of
from unbraid.readers.read_options import ReadOptions
from unbraid.studies.protocols import thinned, with_styles


class RealSet(NamedTuple):
    """`k` is how many styles a class shows in the test on unseen combinations."""

    file: str
    k: int
    settings: dict[str, str] = {}


SETS = {
    "gas": RealSet("tables/gas.csv.gz", 3),
    "dsads": RealSet("tables/dsads.csv.gz", 2),
    "pbmc": RealSet("tables/pbmc.csv.gz", 2),
    "pbmc-k1": RealSet("tables/pbmc.csv.gz", 1),
    "heart": RealSet("tables/heart.csv.gz", 2),
    "fcon1000": RealSet("tables/fcon1000.csv.gz", 12),
    "pacs": RealSet("pacs/pacs160.zip", 2, {"data.backbone": "facebook/dinov2-small"}),
    "reviews": RealSet("reviews/reviews.jsonl.gz", 3),
    "styled-mnist": RealSet("mnist", 2),
}
_NO_FEATURES = ["label", "style", "age", "subject"]


@cache
def _frame(path: Path, name: str) -> pandas.DataFrame:
    frame = pandas.read_csv(path)
    return frame.drop(columns=_NO_FEATURES if name == "fcon1000" else _NO_FEATURES[:2])


@cache
def opened(folder: Path, name: str) -> Dataset:
    """With its labels and styles. Of the reviews it takes 600 for each rating."""
    path = folder / SETS[name].file
    if name == "styled-mnist":
        files = ("train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz")
        arrays = (digits.read_idx(path / file) for file in files)
        return digits.styled(name, *arrays, CORRUPTIONS, CORRUPTION_SHARES)
    if name == "reviews":
        return thinned(open_data(path, ReadOptions(label="rating", style="category")), 600)
    inputs = tuple(_frame(path, name).columns) if path.parent.name == "tables" else ()
    return with_styles(open_data(path, ReadOptions(inputs=inputs)))


def features(
    folder: Path, name: str, dataset: Dataset, train: np.ndarray, test: np.ndarray
) -> list[np.ndarray]:
    """Of both parts, as a peer's user would prepare them: gaps filled in, and standardised."""
    steps = [SimpleImputer(), StandardScaler()]
    if (path := folder / SETS[name].file).parent.name == "tables":
        parts = [_frame(path, name).to_numpy(float)[rows] for rows in (train, test)]
    else:
        plan = make_plan(dataset, SETS[name].settings)
        parts = [vectors_of(plan.inputs, rows) for rows in (train, test)]
        if plan.modality.is_vector:
            parts = [part[:, plan.format.signal_columns] for part in parts]
        else:
            steps = [PCA(128, random_state=0)]
    prepared = make_pipeline(*steps).fit(parts[0])
    return [prepared.transform(part).astype(np.float32) for part in parts]
