description: At equal total samples, more clients or a larger batch cost nothing in excess risk, until too few steps remain.
objective: {kind: least_squares, intercept: false}
data: {population: {kind: sphere, n: 4096, dim: 5, noise: 1}, split: shared}
H: 2
strategies:   # minibatch SGD has b = M·H
  - {kind: minibatch, step: {kind: theory, theorem: 3}}
  - {kind: local_sgd, step: {kind: theory, theorem: 10}}
trials: 200
curve_points: 10
sweep:
  - {M: 1, K: 2048}
  - {M: 2, K: 1024}
  - {M: 4, K: 512}
  - {M: 8, K: 256}
  - {M: 16, K: 128}
  - {M: 64, K: 32}
  - {M: 256, K: 8}
