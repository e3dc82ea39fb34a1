"""The built-in parts, for a `fedbatch.Algorithm` of your own."""

from clients.solvers import AdamW, LocalSGD, MeanGradient
from clients.uploads import QSGD, Clip, Compressor, RandK, Sign, TopK
from strategies.aggregators import CenteredClip, GeometricMedian, Krum, Mean, Median, TrimmedMean
from strategies.optimizers import SGD, Adagrad, Adam, Momentum, Nesterov, Yogi

__all__ = [
    "QSGD",
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "CenteredClip",
    "Clip",
    "Compressor",
    "GeometricMedian",
    "Krum",
    "LocalSGD",
    "Mean",
    "MeanGradient",
    "Median",
    "Momentum",
    "Nesterov",
    "RandK",
    "Sign",
    "TopK",
    "TrimmedMean",
    "Yogi",
]
