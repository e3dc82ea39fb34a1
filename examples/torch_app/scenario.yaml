description: The app's own model and data, under Flower's FedAvg and under Batched FL, at two values of H.
M: 4
K: 20
trials: 6
batch_size: 32
objective: {kind: torch, model: before/task.py:Net, datasets: before/task.py:load_data}
strategies:
  - {kind: flower, strategy: FedAvg, momentum: 0.9}
  - batched_fl
sweep: {H: [4, 12]}
