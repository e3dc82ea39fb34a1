import layers
import torch


def build():
    return torch.nn.Sequential(torch.nn.Linear(2, 16), layers.ACT(), torch.nn.Linear(16, 2))
