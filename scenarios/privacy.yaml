description: Client-level privacy costs accuracy, and more the smaller ε is. It needs the extra [privacy].
M: 100
H: 4
K: 20
participation: 0.5
client_sampling: poisson
objective: {kind: logistic, l2: 1e-3}
data: {name: breast_cancer, validation: 0.2, test: 0.2}
weights: uniform
tune: {metric: test_accuracy}
strategies:
  - {kind: batched_fl, label: private, clip: 1, privacy: {epsilon: 1}}
  - {kind: batched_fl, label: without noise, clip: 1}
trials: 200
sweep:
  strategies.private.privacy.epsilon: [0.25, 1, 4]
