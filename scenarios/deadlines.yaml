description: Unlike clients at unlike speeds, for equal time. Under a deadline Batched FL needs no waiting and gets no bias.
M: 16
H: 20
seconds: 60
heterogeneity: 0.5
objective: {kind: quadratic, dim: 10, mu: 0.1, L: 1}
noise: {kind: gaussian, sigma: 0.3}
speed: {kind: lognormal, sigma: 1}   # the median client takes sample_seconds for a sample
cost: {round_seconds: 0.2, sample_seconds: 0.02}
strategies:
  - {kind: batched_fl, H: tune, label: batched_fl waiting}
  - {kind: batched_fl, deadline: tune, label: batched_fl deadline}
  - {kind: fedavg, H: tune, label: fedavg waiting}
  - {kind: fedavg, deadline: tune, label: fedavg deadline}
  - {kind: batched_fl, H: tune, wait_for: 0.75, label: batched_fl first 75%}
trials: 200
