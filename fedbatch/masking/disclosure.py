"""What a site gives of each reply: terms of masked sums, and a little in the clear.

The clear part is built up from nothing, so a new field of a reply stays at the site until it is named here.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from clients.data.survey import FEWEST_ROWS
from clients.protocol.replies import ColumnSums, Description, Evaluation, Reply, Tally, Update
from clients.protocol.requests import Evaluate, Request
from clients.support.arrays import Arrays
from fedbatch.masking.sealing import SEALED

_TALLIES = ("held_out", "by_fold")


def disclosed(
    reply: Reply, request: Request, site: Description, ids: range
) -> tuple[Arrays, Reply]:
    """Return the terms to mask, and what goes in the clear. `site` describes its clients `ids`."""
    match reply, request:
        case Update(), _:
            totals = {name: v for name, v in reply.state.items() if name != SEALED}
            terms = _under("sums", reply.sums) | _under("records", reply.records)
            return terms | _under("state", totals), Update(
                state={name: v for name, v in reply.state.items() if name == SEALED},
                samples=reply.samples,
                most_samples=reply.most_samples,
                gradients=reply.gradients,
            )
        case Evaluation(), Evaluate():
            reply = reply if request.gradient else replace(reply, gradient=None)
            return _of_evaluation(reply, _may_tell_scores(request, site, ids))
        case Description(), _:
            clear = Description(
                *(reply.rows, np.zeros(len(ids)), reply.start, reply.held_out, None, reply.buffers),
                *(reply.itemsize, reply.classes, reply.turns_at_once, reply.shapes, reply.tensors),
                *(reply.layers, reply.mixes_rows, reply.held_out_groups),
            )
            return {"curvature": np.array([reply.curvature.sum()])}, clear
    raise TypeError(f"a site sends no {type(reply).__name__}")


def with_sums(clear: Any, sums: Arrays) -> Reply:
    """Return the whole federation's reply, given the merged clear parts and the sums of the terms."""
    match clear:
        case Update():
            state = clear.state | _from("state", sums)
            return replace(
                clear, sums=_from("sums", sums), records=_from("records", sums), state=state
            )
        case Evaluation():
            tallies: Any = {
                kind: {
                    role: replace(tally, sums=_from(f"{kind}/{role}", sums))
                    for role, tally in getattr(clear, kind).items()
                }
                for kind in _TALLIES
            }
            own: Any = _from("objective", sums)
            return replace(clear, **own, **tallies)
        case Description():
            return replace(clear, curvature=clear.curvature + sums["curvature"] / len(clear.rows))
    return ColumnSums(sums)


def _may_tell_scores(request: Evaluate, site: Description, ids: range) -> Any:
    """Return whether each client's own test scores leave. The site never counts on the server for that."""
    enough = site.held_out_groups.get("test", np.full(len(ids), FEWEST_ROWS)) >= FEWEST_ROWS
    return enough & ~np.isin(ids, request.untold)


def _of_evaluation(reply: Evaluation, may_tell: Any) -> tuple[Arrays, Evaluation]:
    own = {"loss": reply.loss, "gradient": reply.gradient, "risk": reply.risk}
    terms = _under("objective", {name: v for name, v in own.items() if v is not None})
    clear = Evaluation(np.zeros(0), samples=reply.samples)
    for kind in _TALLIES:
        for role, tally in getattr(reply, kind).items():
            sums = {name: v if name == "loss" else v.astype(int) for name, v in tally.sums.items()}
            terms |= _under(f"{kind}/{role}", sums)
            told = {n: np.where(may_tell, v.T, 0).T for n, v in tally.by_client.items()}
            getattr(clear, kind)[role] = Tally({}, by_client=told)
    return terms, clear


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": values for name, values in arrays.items()}


def _from(prefix: str, arrays: Arrays) -> Arrays:
    start = f"{prefix}/"
    return {n.removeprefix(start): values for n, values in arrays.items() if n.startswith(start)}
