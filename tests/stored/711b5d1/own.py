import numpy as np


def hits(labels, chances):
    return np.sum((chances > 0.5) == labels)
