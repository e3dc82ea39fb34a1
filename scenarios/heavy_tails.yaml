description: At equal variance, heavy-tailed noise leaves the median no worse, and makes the worst run in 10,000 far worse. Clipping on the server tames it.
M: 2
H: 2
K: 40
objective: {kind: quadratic, dim: 2, mu: 1, L: 4}
strategies:
  - {kind: batched_fl, step: theory}
  - {kind: batched_fl, step: theory, server_clip: 0.7, label: clipped batched_fl}
trials: 400000
delta: [1e-2, 1e-4]
sweep:
  noise: [gaussian, {kind: student, nu: 3}, {kind: pareto, nu: 2.5}]
