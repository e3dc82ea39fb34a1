"""All that reaches the server, searched for what single sites know."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scripted import Outage, deployed
from sites import Eavesdropped, arrays_in, write_sites

from clients.protocol.requests import Evaluate, Train
from fedbatch.engine.cache import Cache
from fedbatch.masking import fixed_point, masks
from fedbatch.masking.site import MaskedReply
from fedbatch.runtimes.flower import fleet, host
from fedbatch.runtimes.flower.masked_channel import MaskedChannel
from fedbatch.runtimes.flower.orders import Terms
from fedbatch.runtimes.flower.runtime import FlowerRuntime
from fedbatch.scenario.source import read_source

STRATEGIES = [
    {"kind": "batched_fl", "step": 0.3},
    {"kind": "scaffold", "step": 0.3},
    {"kind": "fedavg", "step": 0.3, "personal": "ditto"},
]
FAULTS = {(89, 5): "unheard", (88, 6): "restarts"}


@pytest.fixture
def secrets(monkeypatch):
    """Is a list that fills with every array that a site works out for itself."""
    monkeypatch.setattr(fleet, "_PATIENCE_SECONDS", 0.3)
    monkeypatch.setattr(fleet, "_REPORT_SECONDS", 0.05)
    found, answer = [], host.Host.answer

    def watched(self, request):
        reply = answer(self, request)
        own = [
            getattr(reply, name, ())
            for name in ("sums", "state", "loss", "gradient", "models", "curvature")
        ]
        found.extend(array.copy() for array in arrays_in([own, self.surveys.sites[0].moments]))
        return reply

    monkeypatch.setattr(host.Host, "answer", watched)
    return found


def recorded(faults, quorum=None, **keys):
    keys = write_sites() | {"H": 1, "strategies": STRATEGIES} | keys
    grid, terms = Eavesdropped(), Terms(masked=keys.get("secure_aggregation", True))
    FlowerRuntime(grid, terms, Cache(None, "deployment"), print).survey(
        read_source(keys).validate().problem, {}
    )
    survey, grid = grid.log, Eavesdropped(faults)
    deployed(grid, keys, deadline=1.5 if quorum else 60, quorum=quorum)
    return survey + grid.log


def leaked(log, secrets):
    """Returns how many of the sites' numbers and cells lie in the replies, at any offset and to ten digits."""
    cells = [
        pd.read_csv(path).select_dtypes("number").to_numpy() for path in Path().glob("site?.csv")
    ]
    own = np.unique(np.concatenate([array.ravel() for array in secrets + cells]))
    own = own[np.isfinite(own) & (own != own.round(4))]
    data = b"".join(entry[-1] for entry in log)
    found = set()
    for offset in range(8):
        read = np.frombuffer(data, np.uint64, (len(data) - offset) // 8, offset)
        found |= set(np.intersect1d(read >> 16, own.view(np.uint64) >> 16))
    return len(found)


def masked_replies(log):
    for node, _, batch, answers, _ in log:
        for name, reply in answers.replies.items():
            if isinstance(reply, MaskedReply) and reply.words.high.size:
                yield node, batch, name, reply


def looks_random(words):
    """A fixed-point number that fits is below 2⁴⁵ or so, and a random word is so once in a thousand times."""
    return (abs(words.view(np.int64)) < 2**53).mean() < 0.5 or len(words) < 6


def test_the_search_finds_the_messages_of_a_run_without_masks(secrets):
    assert leaked(recorded({}, secure_aggregation=False), secrets) > 1000


@pytest.mark.parametrize(
    ("faults", "quorum"), [(FAULTS, None), ({(87, 7): "late", (89, 11): "restarts"}, 3)]
)
def test_no_reply_and_no_difference_of_two_holds_a_sites_numbers(secrets, faults, quorum):
    log = recorded(faults, quorum)
    assert len(secrets) > 200 and leaked(log, secrets) == 0
    assert len({answers.public_key for *_, answers, _ in log}) == 4 + 4 + 1  # one has restarted
    words = list(
        {reply.words.high.tobytes(): reply.words.high for *_, reply in masked_replies(log)}.values()
    )
    assert stats.kstest(np.concatenate(words) / 2.0**64, "uniform").pvalue > 1e-9
    for part in ("low", "flags"):  # which hold the counts
        small = np.unique(
            np.concatenate([getattr(r.words, part) for *_, r in masked_replies(log)]),
            return_counts=True,
        )
        assert small[1][small[0] < 1000].sum() <= 2
    for first, second in itertools.combinations(words, 2):
        if len(first) == len(second):
            assert looks_random(first - second) and looks_random(first + second)


def test_a_round_that_is_asked_twice_gets_the_same_bytes(secrets):
    log = recorded({(89, 5): "unheard"})
    asked = pd.Series([data for *_, data in log]).groupby(
        [(node, token) for node, token, *_ in log].__getitem__
    )
    repeated = [own for (_, token), own in asked if token != "greeting" and len(own) > 1]
    assert len(repeated) == 1 and repeated[0].nunique() == 1


def test_a_late_reply_completes_a_sum_that_the_server_cannot_open(secrets):
    log, attempts = recorded({(87, 7): "late"}, quorum=3), {}
    for node, batch, name, reply in masked_replies(log):
        if name.endswith("0 train"):
            attempts.setdefault(batch.attempt.number, {})[node] = reply
    kept = next(number for number, own in attempts.items() if len(own) == 3)
    late, seeds = (
        attempts[kept - 1],
        [s for *_, answers, _ in log for s in answers.seeds or () if len(s) == 32],
    )
    assert len(late) == 4 and seeds

    def opened(replies, number):
        total = fixed_point.Words(*(0 * part for part in vars(replies[0].words).values()))
        for reply in replies.values():
            total.add(reply.words)
        covered = looks_random(total.high)
        answers = (
            a for _, _, b, a, _ in log if getattr(b, "boxes", None) and b.attempt.number == number
        )
        for seed in filter(None, next((each.seeds for each in answers), ())):
            masks.remove_own_mask(total, "Running trials 0 train", seed)
        return covered and not looks_random(total.high)

    assert opened(attempts[kept], kept) and not opened(late, kept - 1) and not opened(late, kept)


@pytest.fixture
def opened(monkeypatch):
    """Is a list that fills with each request, the nodes that were asked, and the sum that the server read."""
    found, replies = [], MaskedChannel.replies

    def watched(self, asks, present, quorum=None):
        sums = replies(self, asks, present, quorum)
        found.extend(
            (asks[name].request, tuple(present), reply) for name, reply in (sums or {}).items()
        )
        return sums

    monkeypatch.setattr(MaskedChannel, "replies", watched)
    return found


def test_stages_of_tuning_with_and_without_a_site_share_no_sum_to_subtract(opened, monkeypatch):
    monkeypatch.setattr(fleet, "_REPORT_SECONDS", 0)
    keys = write_sites() | {"K": 2, "strategies": "batched_fl", "tune": {"budget": 40, "trials": 2}}
    deployed(Outage(8, 16), keys, quorum=3)
    at_the_start = [each for each in opened if hasattr(each[0], "x") and not each[0].x.any()]
    streams = {
        nodes: request.samples.stream
        for request, nodes, _ in at_the_start
        if isinstance(request, Train)
    }
    tuning = {
        (nodes, r.samples.stream)
        for r, nodes, _ in at_the_start
        if isinstance(r, Train) and "tune" in r.samples.stream
    }
    assert len(streams) == 2 and len(tuning) == len({stream for _, stream in tuning}) == 2
    assert {len(nodes) for request, nodes, _ in at_the_start if isinstance(request, Evaluate)} == {
        4
    }
    tuned = [
        reply
        for request, _, reply in opened
        if isinstance(request, Evaluate) and "test" not in request.roles
    ]
    assert tuned and all(reply.gradient is None for reply in tuned)


def test_no_folds_histogram_is_one_sites(monkeypatch):
    own, answer = [], host.Host.answer
    monkeypatch.setattr(host.Host, "answer", lambda *given: own.append(answer(*given)) or own[-1])
    deployed(Eavesdropped(), write_sites() | {"tune": {"metric": "test_auc"}})
    rows = np.array(
        [each.by_fold["test"].sums["rows"][0] for each in own if getattr(each, "by_fold", None)]
    )[-4:]
    filled = rows[:, rows.any(axis=0)]
    assert filled.shape == (4, 4) and ((filled >= 5).sum(axis=0) >= 2).all()
