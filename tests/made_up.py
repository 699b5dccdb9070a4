"""Small data sets with a known structure."""

from pathlib import Path

import numpy as np
import pandas
import pytest
from PIL import Image

SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference material is absent")
QUICK = {"training.steps": 6, "training.batch_size": 16, "classifier.steps": 6, "network.width": 4}


def flags(settings=QUICK):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def bars(count=120, size=(12, 12), confounded=False, seed=0):
    """Pictures, classes and styles. The class is where a bar lies, and the style is the ground."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % 3
    style = (y + rng.integers(2 if confounded else 3, size=count)) % 3
    x = rng.normal(0, 4, (count, *size)) + np.array([10, 70, 130])[style, None, None]
    for picture, label in zip(x, y, strict=True):
        row = (label + 1) * size[0] // 4
        picture[row - 1 : row + 1, 2:-2] += 115
    return x.clip(0, 255).astype(np.uint8), y, style


def dots(sizes=(3, 4, 4)):
    """A complete grid of brightness, row and column."""
    factors = np.indices(sizes).reshape(3, -1).T
    x = np.zeros((len(factors), 12, 12), np.float32)
    for picture, (tone, row, column) in zip(x, factors, strict=True):
        picture[2 + 2 * row : 4 + 2 * row, 2 + 2 * column : 4 + 2 * column] = (tone + 1) / sizes[0]
    return x, factors


def write_pictures(root, names, pictures=None):
    pictures = bars(len(names))[0] if pictures is None else pictures
    for name, picture in zip(names, pictures, strict=True):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(root / name)
    return root


def class_folders(root, classes=("ant", "bee", "cow"), count=60):
    x, y, _ = bars(count)
    return write_pictures(root, [f"{classes[label]}/{n:03}.png" for n, label in enumerate(y)], x)


def saved(path, **arrays):
    np.savez(path, **arrays)
    return path


PRAISE, BLAME = ("great", "lovely", "perfect"), ("awful", "broken", "useless")
THINGS = {"books": ("novel", "story", "book"), "tools": ("drill", "hammer", "saw")}


def reviews(count=60):
    """Texts, classes and styles. The class is the verdict, and the style the kind of thing."""
    rng, texts = np.random.default_rng(0), []
    y = np.array(["bad", "good"])[np.arange(count) % 2]
    style = rng.choice(list(THINGS), count)
    for number, (label, kind) in enumerate(zip(y, style, strict=True)):
        verdict = rng.choice(PRAISE if label == "good" else BLAME)
        texts.append(f"My {rng.choice(THINGS[kind])} {number} is{' so' * (number % 3)} {verdict}.")
    return texts, y, style


def patients(count=120, seed=0):
    """A table with one column of each kind. The marker tells the label, and the site shifts it."""
    rng = np.random.default_rng(seed)
    sick, site = rng.random(count) < 0.5, rng.choice(["north", "south"], count)
    table = pandas.DataFrame(
        {
            "patient_id": rng.permutation(count) + 1000,
            "marker": (3 * sick + rng.normal(0, 0.5, count) + 10).round(2),
            "weight": (rng.normal(70, 2, count) + 30 * (site == "south")).round(1),
            "cost": np.exp(rng.normal(6, 1.5, count)).round(2),
            "smoker": rng.integers(2, size=count),
            "blood": rng.choice(["A", "B", "O"], count),
            "unit": "mg",
            "site": site,
            "label": np.where(sick, "sick", "well"),
        }
    )
    table.loc[::9, "cost"] = np.nan
    return table


def scans(count=240, seed=0, sites=("Ås", "north", "south")):
    """Thickness falls with age, in a curve. Each site shifts and scales it, and has its ages."""
    fixed, rng = np.random.default_rng(99), np.random.default_rng(seed)
    slope, bend, of_sex = (
        fixed.uniform(0.1, 0.3, 8),
        fixed.normal(0, 0.1, 8),
        fixed.normal(0, 0.1, 8),
    )
    number = np.arange(count) % len(sites)
    effects = [np.random.default_rng(list(name.encode())).normal(size=(2, 8)) for name in sites]
    shift, scale = np.array(effects)[number].swapaxes(0, 1)
    age, male = (rng.uniform(20, 60, count) + 8 * number).round(1), rng.random(count) < 0.5
    years = (age[:, None] - 45) / 15
    x = 2.5 - slope * years + bend * years**2 + of_sex * male[:, None] + 0.2 * shift
    x += 0.08 * np.exp(0.25 * scale) * rng.normal(size=x.shape)
    known = {"subject": [f"s{seed}-{n:04}" for n in range(count)], "site": np.array(sites)[number]}
    known |= {"age": age, "sex": np.where(male, "male", "female")}
    return pandas.DataFrame(known | {f"region {n}": x[:, n].round(3) for n in range(8)})


def clusters(count=300, shift=0.0, classes=(0, 1, 2), seed=0):
    """Rows of three classes that lie well apart. A `shift` of 1 lays the first on the second."""
    means, rng = np.random.default_rng(99).normal(0, 1.5, (3, 10)), np.random.default_rng(seed)
    y = np.array(classes)[np.arange(count) % len(classes)]
    return means[y] + shift * (means[1] - means[0]) + rng.normal(size=(count, 10)), y


def write_dicom(path, pixels, photometric="MONOCHROME2", bits=None, **fields):
    import pydicom

    dataset = pydicom.Dataset()
    dataset.update({"SOPClassUID": pydicom.uid.CTImageStorage, "PatientName": "Secret^Name"})
    dataset.set_pixel_data(pixels, photometric, bits or 8 * pixels.itemsize)
    dataset.update(fields)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def stains(count=48, channels=5, side=12):
    """(N, C, H, W) 16-bit pictures. Only the last channel, a dim one, shows the class."""
    x, y, style = bars(count, (side, side))
    rng = np.random.default_rng(1)
    bright = rng.normal(9000, 900, (count, channels - 1, side, side)) * (
        1 + style[:, None, None, None]
    )
    return np.concatenate([bright, x[:, None]], 1).astype(np.uint16), y, style


def expression(samples=40, genes=30, seed=0):
    """Counts with a column for each gene, and the sheet of their samples."""
    rng, names = np.random.default_rng(seed), [f"P{n}-a" for n in range(samples)]
    sick, batch = np.arange(samples) % 2, np.arange(samples) // 2 % 2
    rates = (
        rng.uniform(2, 60, genes)
        * (1 + 2 * batch[:, None])
        * np.where(np.arange(genes) < 5, 1 + 3 * sick[:, None], 1)
    )
    counts = pandas.DataFrame(rng.poisson(rates), names, [f"ENSG{n:011}" for n in range(genes)])
    known = {
        "sample": names,
        "status": np.where(sick, "sick", "well"),
        "batch": np.where(batch, "b", "a"),
    }
    return counts, pandas.DataFrame(known)
