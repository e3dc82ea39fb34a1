from pathlib import Path

import numpy as np
import torch


def build():
    return torch.nn.Linear(1, 2)


def datasets(client, M):
    t = torch.tensor(np.loadtxt(Path(__file__).parent / "rows.csv", delimiter=",")).float()[
        client::M
    ]
    d = torch.utils.data.TensorDataset(t[:, :1], t[:, 1].long())
    return d, d
