description: Top-k alone stalls on unlike clients. With EF21 it ends at about twice Batched FL's error, on 30% of the upload.
M: 16
H: 20
K: 150
heterogeneity: 0.5
objective: {kind: quadratic, dim: 20, mu: 0.1, L: 1}
noise: {kind: gaussian, sigma: 0.1}
strategies:
  - batched_fl
  - {kind: batched_fl, label: top-k, compress: {kind: top_k, share: 0.2}}
  - {kind: batched_fl, label: top-k with EF, compress: {kind: top_k, share: 0.2, feedback: ef}}
  - {kind: batched_fl, label: top-k with EF21, compress: {kind: top_k, share: 0.2, feedback: ef21}}
  - {kind: batched_fl, label: QSGD, compress: qsgd}
trials: 200
target: 1e-4
