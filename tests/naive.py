"""The papers' formulas as plain loops over Python floats, to test the real code against."""

import math


def kl(mean, log_var, other_mean=0.0, other_log_var=0.0):
    variance, other = math.exp(log_var), math.exp(other_log_var)
    return (
        math.log(math.sqrt(other / variance))
        + (variance + (mean - other_mean) ** 2) / (2 * other)
        - 0.5
    )


def similarity(kind, a, b, log_var_a, log_var_b):
    parts = list(zip(a, b, log_var_a, log_var_b, strict=True))
    if kind == "cosine":
        lengths = math.hypot(*a) * math.hypot(*b)
        return sum(p * q for p, q, _, _ in parts) / lengths if lengths else 0.0
    if kind == "distance":
        return -sum((p - q) ** 2 for p, q, _, _ in parts)
    if kind == "jeffrey":
        return -sum(kl(p, u, q, v) + kl(q, v, p, u) for p, q, u, v in parts) / 2
    return -sum((p - q) ** 2 * (math.exp(-u) + math.exp(-v)) for p, q, u, v in parts) / 2


def log_sum_exp(values):
    top = max(values)
    return top + math.log(sum(math.exp(value - top) for value in values))


def contrast(mean, log_var, labels, temperature, kind="cosine", switched=False, offsets=None):
    losses = []
    for i, label in enumerate(labels):
        wanted, everyone = [], []
        for j, other in enumerate(labels):
            if j != i:
                logit = similarity(kind, mean[i], mean[j], log_var[i], log_var[j]) / temperature
                logit += offsets[i][other] if offsets else 0
                everyone.append(logit)
                if (other == label) != switched:
                    wanted.append(logit)
        if wanted:
            losses.append(log_sum_exp(everyone) - log_sum_exp(wanted))
    return sum(losses) / len(losses) if losses else 0.0


def log_normal(value, mean, log_var):
    return -0.5 * (math.log(2 * math.pi) + log_var + (value - mean) ** 2 / math.exp(log_var))
