"""Sorting sentences by topic, with LoRA adapters on a pretrained transformer.

The sentences are made up below. To use your own, put texts.csv beside this file, with the columns
`text` and `topic`.
"""

import itertools
import random
from functools import cache
from pathlib import Path

import pandas as pd
from torch import nn
from transformers import AutoModelForSequenceClassification, AutoTokenizer

PRETRAINED = "sentence-transformers/all-MiniLM-L6-v2"
OWN_TEXTS = Path(__file__).with_name("texts.csv")
INPUT_FILES = [OWN_TEXTS] if OWN_TEXTS.exists() else []

THINGS = {
    "food": "soup bread cheese curry salad noodles cake stew pancakes risotto",
    "sport": "football tennis marathon rowing cricket boxing hockey golf skiing volleyball",
    "music": "violin opera jazz choir drums piano symphony guitar concert trumpet",
    "weather": "storm drizzle fog heatwave frost thunder snowfall hail wind sunshine",
}
FRAMES = [
    "We talked about the {} all evening.",
    "Nobody expected the {}.",
    "My neighbour wrote a long letter about the {} last week.",
    "What did you think of the {}?",
]


class LoRA(nn.Module):
    """Adds a trained update of low rank to a frozen linear layer. It starts at zero."""

    def __init__(self, frozen, rank=4):
        super().__init__()
        self.frozen = frozen
        self.down = nn.Linear(frozen.in_features, rank, bias=False)
        self.up = nn.Linear(rank, frozen.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x):
        return self.frozen(x) + self.up(self.down(x))


@cache
def texts():
    if OWN_TEXTS.exists():
        return pd.read_csv(OWN_TEXTS)
    words = [(word, topic) for topic, things in THINGS.items() for word in things.split()]
    rows = [
        (frame.format(word), topic) for (word, topic), frame in itertools.product(words, FRAMES)
    ]
    return pd.DataFrame(rows, columns=["text", "topic"])


@cache
def tokenizer():
    return AutoTokenizer.from_pretrained(PRETRAINED)


def build():
    topics = texts()["topic"].nunique()
    model = AutoModelForSequenceClassification.from_pretrained(PRETRAINED, num_labels=topics)
    model.bert.requires_grad_(False)
    for layer in model.bert.encoder.layer:
        attention = layer.attention.self
        attention.query, attention.value = LoRA(attention.query), LoRA(attention.value)
    return model


def datasets(client, M):
    """Give each client a slice of the texts in the order of their topics, and test on a quarter."""
    table = texts().sort_values("topic", kind="stable")
    labels = table["topic"].factorize()[0].tolist()
    items = [
        {"text": text, "label": label} for text, label in zip(table["text"], labels, strict=True)
    ]
    own = items[client * len(items) // M : (client + 1) * len(items) // M]
    random.shuffle(own)  # the scenario's seed decides this
    return own[len(own) // 4 :], own[: len(own) // 4]


def collate(items):
    batch = tokenizer()(
        [item["text"] for item in items], padding=True, truncation=True, return_tensors="pt"
    )
    return {**batch, "label": batch["input_ids"].new_tensor([item["label"] for item in items])}
