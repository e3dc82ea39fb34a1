"""Runs against the clock, as plain loops over one trial's events, on clients with the gradients Aᵢx − bᵢ.

Nothing here comes from the product. `spell(i, t)` gives whether client i is online at t, and until when.
"""

import math
from fractions import Fraction

import numpy as np


def always(client, time):
    return True, math.inf


def turn_lengths(H, speeds, talking=1, a_sample="0.1"):
    return [talking + H * Fraction(a_sample) / Fraction(str(speed)) for speed in speeds]


def message(A, b, x, steps, is_local):
    if not is_local:
        return steps[0] * (A @ x - b)
    y = x
    for step in steps:
        y = y - step * (A @ y - b)
    return x - y


def top_1_with_feedback(owed):
    """Return a function of a client and its message, which sends the largest entry and keeps the rest."""

    def send(client, u):
        whole = u + owed.get(client, 0)
        sent = whole * (np.arange(len(u)) == np.abs(whole).argmax())
        owed[client] = whole - sent
        return sent

    return send


def buffered(
    A,
    b,
    lengths,
    seconds,
    B,
    steps,
    *,
    power=0.5,
    is_local=True,
    send=None,
    rule=None,
    spell=always,
):
    """Return the time and the model after each update, and each message's staleness."""
    M, x, path, buffer, ages = len(b), np.zeros(b.shape[1]), [], [], []
    due, began = dict.fromkeys(range(M), 0), {}
    while (now := min(due.values())) <= seconds:
        here = [i for i in range(M) if due[i] == now]
        for i in (i for i in here if i in began):
            version, start, stays = began.pop(i)
            if stays:
                u = message(A[i], b[i], start, steps, is_local)
                ages.append(len(path) - version)
                buffer.append((send(i, u) if send else u) * (1 + ages[-1]) ** -power)
            if len(buffer) == B:
                x, buffer = x - (rule or np.mean)(buffer, axis=0), []
                path.append((now, x))
        for i in here:
            online, until = spell(i, now)
            due[i] = now + lengths[i] if online else until
            if online:
                began[i] = len(path), x, due[i] <= until
    return path, ages[: B * len(path)]


def synchronous(A, b, lengths, seconds, steps_at, *, share=1, is_local=True, spell=always):
    """Return the time and the model after each round. `steps_at` gives a round's steps from its start."""
    M, x, path, last = len(b), np.zeros(b.shape[1]), [], 0
    while True:
        now = last
        if not any(spell(i, now)[0] for i in range(M)):
            now = min(spell(i, now)[1] for i in range(M))
        invited = [i for i in range(M) if spell(i, now)[0]]
        stay = [i for i in invited if now + lengths[i] <= spell(i, now)[1]]
        answers, needed = sorted(lengths[i] for i in stay), math.ceil(share * len(invited))
        length = answers[needed - 1] if len(stay) >= needed else max(lengths[i] for i in invited)
        if now + length > seconds:
            return path
        if heard := [i for i in stay if lengths[i] <= length]:
            x = x - np.mean(
                [message(A[i], b[i], x, steps_at(last), is_local) for i in heard], axis=0
            )
        path.append((last := now + length, x))
