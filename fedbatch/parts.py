"""The built-in parts, for a `fedbatch.Algorithm` of your own."""

from clients.personal.ditto import Ditto
from clients.personal.fine_tune import FineTune
from clients.personal.layers import Layers
from clients.solvers import AdamW, LocalSGD, MeanGradient
from clients.uploads.clip import Clip
from clients.uploads.feedback import Compressor
from clients.uploads.quantized import QSGD, Sign
from clients.uploads.sparse import RandK, TopK
from strategies.aggregators.mean import Mean
from strategies.aggregators.robust import CenteredClip, GeometricMedian, Krum, Median, TrimmedMean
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
    "Ditto",
    "FineTune",
    "GeometricMedian",
    "Krum",
    "Layers",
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
