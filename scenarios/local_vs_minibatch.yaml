description: On breast-cancer data, local SGD beats plain minibatch SGD at equal rounds; syncing every sample beats both.
M: 8
H: 50
K: 5
objective: {kind: logistic, l2: 1e-3}
data: {name: breast_cancer, split: shared}
strategies:
  - local_sgd
  - minibatch
  - {kind: minibatch, sync_every: 1, label: minibatch every sample}
trials: 400
