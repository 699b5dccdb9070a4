"""The real data sets of the benchmarks. RESULTS.md says what the data folder must hold."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harmonizing_sets import COUNTS, analysed, whole
from harmonizing_sets import SETS as TABLES
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from unbraid.data.dataset import Dataset
from unbraid.datasets import digits
from unbraid.datasets.styles import CORRUPTION_SHARES, CORRUPTIONS
from unbraid.planning.preparing import make_plan
from unbraid.readers.read_options import ReadOptions
from unbraid.sources.opening import open_data
from unbraid.studies.protocols import thinned, with_styles


class RealSet(NamedTuple):
    """`k` is how many styles a class shows in the test on unseen combinations."""

    file: str
    k: int
    settings: dict[str, str] = {}


def _tables(**seen_styles: int) -> dict[str, RealSet]:
    return {name: RealSet(TABLES[name].file, k) for name, k in seen_styles.items()}


# Adapting was developed with these in view, and only then run on the others.
TUNED = _tables(gas=3, dsads=2, pbmc=2, heart=2, fcon1000=12, fsdd=2, nir_tablets=1, kang_ifn=1)
TUNED |= _tables(crc=3, bbbc021=1, cell_lines=1)
OTHERS = _tables(abide=10, radiomics_lung=3, mirna_paired=1, onharmony=3, quartet_protein=5)
OTHERS |= _tables(bladder=1, kang_donors=3, onek1k=10, arabidopsis=1)
SETS = TUNED | OTHERS
SETS |= {
    "pacs": RealSet("pacs/pacs160.zip", 2, {"data.backbone": "facebook/dinov2-small"}),
    "reviews": RealSet("reviews/reviews.jsonl.gz", 3),
    "styled-mnist": RealSet("mnist", 2),
}
_MAX_PER_CLASS, _MAX_PEER_WIDTH = 600, 600


@cache
def opened(folder: Path, name: str) -> Dataset:
    """With its labels and styles. Of reviews and counted cells it takes 600 for each class."""
    path = folder / SETS[name].file
    if name == "styled-mnist":
        files = ("train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz")
        arrays = (digits.read_idx(path / file) for file in files)
        return digits.styled(name, *arrays, CORRUPTIONS, CORRUPTION_SHARES)
    if name == "reviews":
        found = open_data(path, ReadOptions(label="rating", style="category"))
        return thinned(found, _MAX_PER_CLASS)
    if name not in TABLES:
        return with_styles(open_data(path))
    # Where the label names the subject, every subject must be on both sides of a split.
    subject = None if TABLES[name].subject == "label" else TABLES[name].subject
    inputs = () if name in COUNTS else tuple(whole(folder, name)[0].columns)
    options = ReadOptions(
        label="label", style="style", inputs=inputs, subject=subject, split="none"
    )
    return thinned(with_styles(open_data(path, options)), _MAX_PER_CLASS * (name in COUNTS))


def features(
    folder: Path, name: str, dataset: Dataset, train: np.ndarray, test: np.ndarray
) -> list[np.ndarray]:
    """Of both parts, as a peer's user would prepare them: gaps filled in, and standardised."""
    steps = [SimpleImputer(), StandardScaler()]
    if name in TABLES:
        x = whole(folder, name)[0].to_numpy(float)
        parts = [analysed(name, x[rows]) for rows in (train, test)]
        if x.shape[1] > _MAX_PEER_WIDTH:
            steps.append(PCA(min(len(train), _MAX_PEER_WIDTH), random_state=0))
    else:
        plan = make_plan(dataset, SETS[name].settings)
        parts = [plan.inputs.vectors(rows) for rows in (train, test)]
        if plan.modality.is_vector:
            parts = [part[:, plan.format.signal_columns] for part in parts]
        else:
            steps = [PCA(128, random_state=0)]
    prepared = make_pipeline(*steps).fit(parts[0])
    return [prepared.transform(part).astype(np.float32) for part in parts]
