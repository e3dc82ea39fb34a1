# Needs `pip install transformers`. The first run downloads a model of 90 MB.
description: LoRA fine-tuning of a small pretrained transformer, on clients who write about different topics.
M: 4
H: 4
K: 6
batch_size: 8
data: {order: shuffled}
objective:
  kind: torch
  model: topics.py:build
  datasets: topics.py:datasets
  collate: topics.py:collate
strategies:
  - {kind: batched_fl, step: {grid: [0.3, 1, 3]}}
  - {kind: fedavg, step: {grid: [0.3, 1, 3]}}
  - {kind: diloco, step: {grid: [0.0003, 0.001, 0.003]}}
tune: {keys: step}
curve_points: 3
