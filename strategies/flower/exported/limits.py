"""Which algorithms can run in a user's own Flower app. This module needs nothing of Flower."""

from strategies.algorithm import Algorithm


def why_not_exported(algorithm: Algorithm) -> str | None:
    """Return the reason why an algorithm cannot run there, if it cannot."""
    if algorithm.runs_lane_by_lane:
        return "it is a Flower strategy already, so use that itself"
    if added := algorithm.round_scheduler.traits.added_by:
        return f"its {added} goes by a modelled clock, which real nodes do not keep"
    if algorithm.has_own_models:
        return "each client has a model of its own, and an app evaluates and returns the server's"
    if len(algorithm.solver.sends) > 1:
        return "its clients send several vectors, and a reply holds one model"
    if algorithm.is_private:
        return "privacy only measures a cost, with noise that anyone can repeat. Use Flower's DP wrappers"
    if algorithm.totals and not algorithm.overrides("remember"):
        return "the server can keep `totals` only of state that `remember` changes"
    return None
