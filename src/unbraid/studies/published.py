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

# SW-VAE's Tables 1 and 2, with a column for each model. One DCI is illegible in our copy.
_MODELS = ["beta-VAE", "AnnealedVAE", "FactorVAE", "DIP-VAE-I", "DIP-VAE-II", "beta-TCVAE", "DSD"]
_MODELS += ["Ada-ML-VAE", "Ada-GVAE", "SW-VAE(m)", "SW-VAE(e)"]
_TABLE = """
dsprites        mig         0.112 0.125 0.131 0.067 0.021 0.213 0.394 0.115 0.266 0.423 0.464
dsprites        sap         0.037 0.042 0.024 0.025 0.059 0.058 0.077 0.037 0.074 0.078 0.108
dsprites        irs         0.552 0.559 0.563 0.450 0.543 0.544 0.633 0.571 0.593 0.657 0.677
dsprites        factor_vae  0.789 0.823 0.750 0.690 0.635 0.841 0.912 0.701 0.847 0.857 0.891
dsprites        dci         0.326 0.372 0.191 0.166 0.100 0.330 0.602 0.294 0.479 0.599 0.685
shapes3d        mig         0.187 0.235 0.227 0.144 0.137 0.364 0.634 0.509 0.561 0.635 0.712
shapes3d        sap         0.064 0.087 0.044 0.027 0.020 0.096 0.152 0.127 0.150 0.151 0.156
shapes3d        irs         0.473 0.545 0.630 0.501 0.424 0.594 0.762 0.620 0.708 0.732 0.784
shapes3d        factor_vae  0.849 0.865 0.788 0.767 0.742 0.963 0.997 0.996 0.997 0.996 0.998
shapes3d        dci         0.246 0.343 0.303 0.137     ? 0.600 0.902 0.940 0.946 0.903 0.920
mpi3d-toy       mig         0.132 0.155 0.183 0.156 0.061 0.173 0.399 0.293 0.347 0.394 0.467
mpi3d-toy       sap         0.061 0.107 0.070 0.085 0.027 0.084 0.193 0.093 0.238 0.210 0.213
mpi3d-toy       irs         0.584 0.553 0.512 0.484 0.412 0.638 0.612 0.520 0.613 0.592 0.614
mpi3d-toy       factor_vae  0.353 0.411 0.398 0.517 0.487 0.355 0.510 0.439 0.501 0.506 0.520
mpi3d-toy       dci         0.274 0.360 0.273 0.284 0.163 0.342 0.445 0.392 0.427 0.452 0.554
mpi3d-realistic mig         0.150 0.109 0.136 0.167 0.032 0.165 0.402 0.283 0.339 0.401 0.452
mpi3d-realistic sap         0.138 0.114 0.069 0.134 0.017 0.046 0.199 0.131 0.227 0.201 0.202
mpi3d-realistic irs         0.574 0.531 0.560 0.525 0.432 0.571 0.602 0.582 0.609 0.602 0.614
mpi3d-realistic factor_vae  0.350 0.466 0.386 0.566 0.393 0.366 0.621 0.483 0.592 0.591 0.596
mpi3d-realistic dci         0.361 0.363 0.215 0.337 0.149 0.244 0.512 0.270 0.479 0.532 0.574
mpi3d-real      mig         0.137 0.099 0.093 0.130 0.131 0.181 0.353 0.240 0.264 0.360 0.484
mpi3d-real      sap         0.071 0.038 0.031 0.074 0.062 0.146 0.222 0.074 0.215 0.216 0.225
mpi3d-real      irs         0.579 0.490 0.529 0.509 0.509 0.636 0.601 0.576 0.602 0.593 0.617
mpi3d-real      factor_vae  0.368 0.396 0.391 0.533 0.544 0.431 0.603 0.476 0.601 0.562 0.565
mpi3d-real      dci         0.367 0.229 0.192 0.264 0.244 0.344 0.522 0.285 0.401 0.542 0.566
"""
TABLES: dict[str, Scores] = {}
for _data, _metric, *_values in map(str.split, _TABLE.strip().splitlines()):
    for _model, _value in zip(_MODELS, _values, strict=True):
        if _value != "?":
            TABLES.setdefault(_data, {}).setdefault(_model, {})[_metric] = float(_value)

CURRICULA: Scores = {  # Table 3
    "neither": dict(zip(FACTOR_METRICS, (0.232, 0.048, 0.617, 0.790, 0.347), strict=True)),
    "IGF": dict(zip(FACTOR_METRICS, (0.439, 0.081, 0.652, 0.872, 0.610), strict=True)),
    "ISF and IGF": dict(zip(FACTOR_METRICS, (0.525, 0.108, 0.677, 0.891, 0.685), strict=True)),
}
