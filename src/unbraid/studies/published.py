"""The papers' own numbers, by the names that the experiments give their rows."""

Scores = dict[str, dict[str, float]]
FACTOR_METRICS = ("mig", "sap", "irs", "factor_vae", "dci")

# CLEAR's Figs. A1 to A3. ML-VAE's are from the table in the authors' repository.
ABLATION: Scores = {
    "CLEAR": {"gmig": 0.305, "elbo": -54.2},
    "CLEAR, no style term": {"gmig": 0.265, "elbo": -49.1},
    "beta-VAE": {"gmig": 0.0, "elbo": -46.1},
    "ML-VAE": {"gmig": 0.157, "elbo": -49.3},
    "ML-VAE, test-time evidence": {"gmig": 0.548, "elbo": -61.5},
}
# The authors' values behind Fig. 6, at a temperature of 0.3.
_BETAS = {
    "CLEAR": ((0.437, -70.4), (0.329, -51.4), (0.110, -39.0)),
    "CLEAR, negative SNN": ((0.407, -82.8), (0.312, -59.2), (0.093, -43.3)),
    "beta-VAE": ((0.001, -60.6), (0.006, -46.7), (0.012, -35.6)),
    "ML-VAE": ((0.190, -62.6), (0.157, -49.3), (0.075, -41.0)),
}
TRADE_OFF: Scores = {
    f"{model}; beta {beta}": {"gmig": gmig, "elbo": elbo}
    for model, values in _BETAS.items()
    for beta, (gmig, elbo) in zip(("1/32", "1/8", "1"), values, strict=True)
}

# SW-VAE's Tables 1 and 2, to three places: five metrics for each data set in turn.
_DATA = ("dsprites", "shapes3d", "mpi3d-toy", "mpi3d-realistic", "mpi3d-real")
_THOUSANDTHS = {
    "beta-VAE": (
        "112 37 552 789 326",
        "187 64 473 849 246",
        "132 61 584 353 274",
        "150 138 574 350 361",
        "137 71 579 368 367",
    ),
    "AnnealedVAE": (
        "125 42 559 823 372",
        "235 87 545 865 343",
        "155 107 553 411 360",
        "109 114 531 466 363",
        "99 38 490 396 229",
    ),
    "FactorVAE": (
        "131 24 563 750 191",
        "227 44 630 788 303",
        "183 70 512 398 273",
        "136 69 560 386 215",
        "93 31 529 391 192",
    ),
    "DIP-VAE-I": (
        "67 25 450 690 166",
        "144 27 501 767 137",
        "156 85 484 517 284",
        "167 134 525 566 337",
        "130 74 509 533 264",
    ),
    "DIP-VAE-II": (
        "21 59 543 635 100",
        "137 20 424 742",
        "61 27 412 487 163",
        "32 17 432 393 149",
        "131 62 509 544 244",
    ),
    "beta-TCVAE": (
        "213 58 544 841 330",
        "364 96 594 963 600",
        "173 84 638 355 342",
        "165 46 571 366 244",
        "181 146 636 431 344",
    ),
    "DSD": (
        "394 77 633 912 602",
        "634 152 762 997 902",
        "399 193 612 510 445",
        "402 199 602 621 512",
        "353 222 601 603 522",
    ),
    "Ada-ML-VAE": (
        "115 37 571 701 294",
        "509 127 620 996 940",
        "293 93 520 439 392",
        "283 131 582 483 270",
        "240 74 576 476 285",
    ),
    "Ada-GVAE": (
        "266 74 593 847 479",
        "561 150 708 997 946",
        "347 238 613 501 427",
        "339 227 609 592 479",
        "264 215 602 601 401",
    ),
    "SW-VAE(m)": (
        "423 78 657 857 599",
        "635 151 732 996 903",
        "394 210 592 506 452",
        "401 201 602 591 532",
        "360 216 593 562 542",
    ),
    "SW-VAE(e)": (
        "464 108 677 891 685",
        "712 156 784 998 920",
        "467 213 614 520 554",
        "452 202 614 596 574",
        "484 225 617 565 566",
    ),
}


def _metrics(thousandths: str) -> dict[str, float]:
    """One DCI is illegible in our copy of the paper, so a row may end early."""
    return {
        name: int(n) / 1000 for name, n in zip(FACTOR_METRICS, thousandths.split(), strict=False)
    }


TABLES: dict[str, Scores] = {
    data: {model: _metrics(row[place]) for model, row in _THOUSANDTHS.items()}
    for place, data in enumerate(_DATA)
}
CURRICULA: Scores = {  # Table 3
    "neither": _metrics("232 48 617 790 347"),
    "IGF": _metrics("439 81 652 872 610"),
    "ISF and IGF": _metrics("525 108 677 891 685"),
}
