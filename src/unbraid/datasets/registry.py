"""The built-in data sets by name, each with its loader and a line about it."""

from collections.abc import Callable
from functools import partial

from unbraid.data.dataset import Dataset
from unbraid.datasets import digits, factor_sets
from unbraid.datasets.celeba import celeba
from unbraid.datasets.medmnist import SETS, medmnist
from unbraid.datasets.reviews import amazon_reviews

BUILT_IN: dict[str, tuple[Callable[[], Dataset], str]] = {
    "styled-mnist": (digits.styled_mnist, "60,000 digits, each in one of six styles"),
    "colored-mnist": (digits.colored_mnist, "60,000 digits, each in one of seven colours"),
    "demo-digits": (digits.demo_digits, "5,000 digits in the six styles; no download"),
    "fashion-mnist": (digits.fashion_mnist, "70,000 pieces of clothing, 10 classes"),
    "celeba": (celeba, "faces: gender by smiling, with hair colour as style; fetch it yourself"),
    "amazon-reviews": (amazon_reviews, "50,000 reviews: the rating, with the category as style"),
    "sprites": (factor_sets.drawn_sprites, "the dSprites grid, drawn on demand; no download"),
    "rooms": (factor_sets.drawn_rooms, "scenes like 3D Shapes, drawn on demand; no download"),
    "dsprites": (factor_sets.dsprites, "737,280 shapes, 5 factors"),
    "shapes3d": (factor_sets.shapes3d, "480,000 scenes, 6 factors"),
    "mpi3d-toy": (partial(factor_sets.mpi3d, "toy"), "1,036,800 renderings, 7 factors"),
    "mpi3d-realistic": (partial(factor_sets.mpi3d, "realistic"), "1,036,800 renderings, 7 factors"),
    "mpi3d-real": (partial(factor_sets.mpi3d, "real"), "1,036,800 photographs, 7 factors"),
    **{name: (partial(medmnist, name), f"MedMNIST: {about[0]}") for name, about in SETS.items()},
}
