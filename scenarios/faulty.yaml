description: Three faulty clients of sixteen ruin the mean. Robust rules bear them, but on unlike clients they are biased even without any.
M: 16
H: 20
K: 50
heterogeneity: 0.3
objective: {kind: quadratic, dim: 10, mu: 0.1, L: 1}
noise: {kind: gaussian, sigma: 0.1}
strategies:
  - {kind: batched_fl, label: mean}
  - {kind: batched_fl, label: median, aggregate: median}
  - {kind: batched_fl, label: trimmed mean, aggregate: {kind: trimmed_mean, f: 3, nnm: true}}
trials: 200
sweep:
  faulty: [{kind: sign_flip, count: 0}, {kind: gaussian, count: 3, scale: 10}, {kind: ipm, count: 3, epsilon: 10}]
