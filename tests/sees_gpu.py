"""A solver that fails wherever the GPU that a test pretends to have is hidden from it."""

import os

import fedbatch


class SeesGpu(fedbatch.LocalSolver):
    sends_gradient = True

    def solve(self, x, state, client):
        if os.environ["CUDA_VISIBLE_DEVICES"] != "7":
            raise RuntimeError("the GPU is hidden")
        return client.mean_gradient(x)


STRATEGY = {"kind": "fedavg", "client_optimizer": f"{__file__}:SeesGpu", "step": 0.1}
