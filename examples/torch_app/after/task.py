"""The model, the data and the loops: a small CNN with BatchNorm, on scikit-learn's digits."""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8)
        self.out = nn.Linear(8 * 6 * 6, 10)

    def forward(self, images):
        return self.out(self.norm(self.conv(images)).relu().flatten(1))


def load_data(partition_id, num_partitions, batch_size=32):
    """Return a node's training and test loaders. Each node has only some of the digits."""
    images, labels = map(torch.tensor, load_digits(return_X_y=True))
    own = labels.argsort(stable=True).tensor_split(num_partitions)[partition_id]
    random = torch.Generator().manual_seed(partition_id)
    training, test = own[torch.randperm(len(own), generator=random)].split(len(own) * 4 // 5)
    images = images.float().view(-1, 1, 8, 8) / 16
    training, test = (TensorDataset(images[rows], labels[rows]) for rows in (training, test))
    return DataLoader(training, batch_size, shuffle=True, generator=random), DataLoader(
        test, batch_size
    )


def fit(net, loader, epochs, lr):
    """Train the model, and return its mean loss on the way."""
    optimizer, total = torch.optim.SGD(net.parameters(), lr=lr, momentum=0.9), 0.0
    net.train()
    for _ in range(epochs):
        for images, labels in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(net(images), labels)
            loss.backward()
            optimizer.step()
            total += loss.item()
    return total / (epochs * len(loader))


@torch.no_grad()
def score(net, loader):
    """Return the model's mean loss and its accuracy."""
    loss, right = 0.0, 0
    net.eval()
    for images, labels in loader:
        logits = net(images)
        loss += nn.functional.cross_entropy(logits, labels, reduction="sum").item()
        right += (logits.argmax(1) == labels).sum().item()
    return loss / len(loader.dataset), right / len(loader.dataset)
