"""The two-dimensional MedMNIST sets with one label a picture (Yang et al., 2023)."""

from dataclasses import replace

from unbraid.data.dataset import Dataset
from unbraid.datasets.downloads import Download, fetch
from unbraid.readers.arrays import read_npz

# What each shows, and the MD5 of its 28x28 file.
SETS = {
    "pathmnist": ("colon tissue, 9 classes", "a8b06965200029087d5bd730944a56c1"),
    "dermamnist": ("skin lesions, 7 classes", "0744692d530f8e62ec473284d019b0c7"),
    "octmnist": ("retinal scans, 4 classes", "c68d92d5b585d8d81f7112f81e2d0842"),
    "pneumoniamnist": ("chest X-rays, 2 classes", "28209eda62fecd6e6a2d98b1501bb15f"),
    "retinamnist": ("fundus photographs, 5 grades", "bd4c0672f1bba3e3a89f0e4e876791e4"),
    "breastmnist": ("breast ultrasound, 2 classes", "750601b1f35ba3300ea97c75c52ff8f6"),
    "bloodmnist": ("blood cells, 8 classes", "7053d0359d879ad8a5505303e11de1dc"),
    "tissuemnist": ("kidney cells, 8 classes", "ebe78ee8b05294063de985d821c1c34b"),
    "organamnist": ("axial CT slices, 11 organs", "68e3f8846a6bd62f0c9bf841c0d9eacc"),
    "organcmnist": ("coronal CT slices, 11 organs", "b9ceb9546e10131b32923c5bbeaea2b1"),
    "organsmnist": ("sagittal CT slices, 11 organs", "9ab87b696fb54e2a387ebe992d6ed5f1"),
}


def medmnist(name: str) -> Dataset:
    """Loads one of the MedMNIST `SETS`, with its own split."""
    address = f"https://zenodo.org/records/10519652/files/{name}.npz?download=1"
    path = fetch(Download("medmnist", f"{name}.npz", (address,), f"md5:{SETS[name][1]}"))
    return replace(read_npz(path), source=name)
