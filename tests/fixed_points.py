"""Where each method settles on clients with the gradients Aᵢx − bᵢ, in closed form.

Nothing here comes from the product.
"""

import numpy as np

H, STEP = 4, 0.2
WORK = [2, 3, 4, 6, 7]
"""Each client's local steps, where they are unequal."""


def unlike_clients(M=5, dim=3):
    """Return A and b of clients that differ in their curvatures, axes and minimizers."""
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(M, dim, dim)))[0]
    A = axes * random.uniform(0.2, 1.5, (M, 1, dim)) @ axes.transpose(0, 2, 1)
    return A, random.choice([-1, 1], (M, dim)) * random.uniform(1, 2, (M, dim))


def optimum(A, b):
    return np.linalg.solve(A.sum(axis=0), b.sum(axis=0))


def drifted(A, b, steps=H, prox=0, normalized=False):
    """Return the x at which the mean of the clients' changes is zero.

    n local steps move client i by −Sᵢ(Aᵢx − bᵢ), with Sᵢ = η·Σ_{t<n} (I − η(Aᵢ + prox·I))ᵗ.
    FedNova divides that by n. A server optimizer changes the way there, and not the point.
    """
    identity, S = np.eye(b.shape[1]), []
    for own, n in zip(A, np.broadcast_to(steps, len(A)), strict=True):
        kept = identity - STEP * (own + prox * identity)
        S.append(sum(np.linalg.matrix_power(kept, t) for t in range(n)) / (n if normalized else 1))
    return optimum(S @ A, np.einsum("mij,mj->mi", S, b))


def of_mr_mtl(A, b, pull):
    """Return the mean x of the vᵢ = (Aᵢ + pull·I)⁻¹(bᵢ + pull·x)."""
    inverses = np.linalg.inv(A + pull * np.eye(b.shape[1]))
    return optimum(inverses @ A, np.einsum("mij,mj->mi", inverses, b))


def of_fedac(A, b, mu):
    """Return the x of the (x, z) that a round leaves in place. A step is affine in the pair."""
    dim = b.shape[1]
    gamma = max(STEP, np.sqrt(STEP / (mu * H)))
    a = gamma * mu
    x, z, one = np.split(np.eye(2 * dim + 1), [dim, 2 * dim])
    p, rounds = (x + a * z) / (1 + a), []
    for own, offset in zip(A, b, strict=True):
        g = own @ p - offset[:, None] * one
        step = np.vstack([p - STEP * g, (1 - a) * z + a * p - gamma * g, one])
        rounds.append(np.linalg.matrix_power(step, H))
    mean = np.mean(rounds, axis=0)[:-1]
    return np.linalg.solve(np.eye(2 * dim) - mean[:, :-1], mean[:, -1])[:dim]


def of_adamw(A, b, decay):
    """Return the x at which the mean of one step of each client's AdamW is zero.

    At rest a client's moments are g and g², so decay·x = −mean gᵢ/(|gᵢ| + ε). The decay holds x so
    near 0 that gᵢ has the signs of −bᵢ, and then ε changes it by about 10⁻⁹.
    """
    assert (np.abs(A).sum(axis=2) / decay < np.abs(b)).all()
    g = A @ (np.sign(b).mean(axis=0) / decay) - b
    return -(g / (np.abs(g) + 1e-8)).mean(axis=0) / decay
