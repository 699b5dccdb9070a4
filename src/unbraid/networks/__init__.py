"""Encoders, decoders and heads. An encoder gives (B, 2D): the means, then the log-variances."""
