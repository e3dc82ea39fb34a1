"""A node's answers for the clients that it hosts. This module needs nothing of Flower."""

import json
import os
import sys
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

from threadpoolctl import threadpool_limits

from clients.cohorts.cohort import Cohort
from clients.objectives._keys import hosted
from clients.protocol.replies import Description, OwnModels, Surveys
from clients.protocol.requests import Request, SurveySites, Train, with_turns
from clients.support import plugins
from clients.support.errors import DataError, QuotingError
from clients.support.files import digest, require_unchanged
from clients.support.user_code import forget_readers
from fedbatch.base.build import build_id
from fedbatch.base.errors import printable
from fedbatch.base.files import relocated
from fedbatch.engine import codec
from fedbatch.experiment.problems.cohorts import build_cohort
from fedbatch.masking.site import Site
from fedbatch.runtimes.flower.messages import Answers, Batch, MaskedBatch, NodeFailure, Work
from fedbatch.runtimes.flower.own_models import keep_models
from fedbatch.scenario.problem import Problem
from strategies.assembly import assemble

NodeConfig = Mapping[str, Any]
"""The values of a SuperNode's --node-config."""
_INSISTS = (
    "its administrator insists on masked sums, and this run has none. "
    "Set `secure_aggregation: true`, or ask the site to allow single messages."
)


SITES_VARIABLE = "FEDBATCH_SITES"
"""The folder that holds the own folders of the nodes that a launcher starts."""


def answer(
    request: bytes, config: NodeConfig, run: int, lasting: bool, memory: MutableMapping[str, bytes]
) -> bytes:
    """Return the reply to a message of a run.

    A `lasting` process will get the next one too. `memory` is what the node holds between them.
    """
    partition, partitions = (config.get(key) for key in ("partition-id", "num-partitions"))
    try:
        if not (
            isinstance(partition, int)
            and isinstance(partitions, int)
            and 0 <= partition < partitions
        ):
            raise DataError('start it with --node-config "partition-id=I num-partitions=N", I < N')
        batch: Batch = codec.decode(request)
        if batch.build != build_id():
            raise DataError(f"it runs fedbatch {build_id()}, and the server runs {batch.build}")
        site = Site(partition, memory, _own_folder(config, partition))
        answers = Answers(partition, partitions, site.public_key, {})
        if not isinstance(batch, MaskedBatch):
            if batch.work and config.get("masks") == "required":
                raise DataError(_INSISTS)
        elif batch.boxes is not None:
            return codec.encode(
                replace(answers, seeds=site.opened_seeds(batch.attempt, batch.boxes))
            )
        elif site.joins(batch.attempt):
            answers = replace(answers, seeds=site.boxed_seeds())
        else:
            return codec.encode(answers)
        for work in batch.work:
            folder, digests = str(config.get("data-dir", "")), tuple(work.digests.items())
            host = _hosts(run)(work.problem, digests, partition, partitions, folder)
            host.short_lived = batch.deployed and not lasting
            is_private = config.get("masks") == "required" or (batch.deployed and host.sites)
            with _withholding_rows(bool(is_private)), plugins.blaming(work.digests):
                answers.replies.update(_replies(host, work, site, isinstance(batch, MaskedBatch)))
            require_unchanged(host.digests)
    except Exception as error:  # Flower would pass on a traceback, and not the node's number
        return failure(config, str(error) if isinstance(error, DataError) else repr(error))
    return codec.encode(answers)


def _replies(host: "Host", work: Work, site: Site, masked: bool) -> Iterator[tuple[str, Any]]:
    requests: dict[str, Any] = work.requests
    for name, asked in requests.items():
        if masked:
            yield name, site.answer(name, asked, host)
        elif reply := host.answer(asked):
            yield name, reply


def _own_folder(config: NodeConfig, partition: int) -> Path:
    """Return where a site keeps the secret of its clients' state, and their own models."""
    sites = os.environ.get(SITES_VARIABLE) or Path.home() / "fedbatch-sites"
    return Path(config.get("site-dir") or Path(sites, f"site-{partition}"))


@contextmanager
def _withholding_rows(has_own_rows: bool) -> Iterator[None]:
    """Keep the rows out of an error that goes to the server. The node's own log gets all of it."""
    try:
        yield
    except Exception as error:
        is_ours = isinstance(error, DataError) and not error.__cause__
        if not has_own_rows or (is_ours and not isinstance(error, QuotingError)):
            raise
        print(printable(f"error: {error}"), file=sys.stderr, flush=True)
        if isinstance(error, QuotingError):
            raise DataError(f"{error.unquoted} The site's own log has all of this.") from None
        cause = error.__cause__ or error  # its text may hold anything
        place = plugins.users_line(cause) or "its code"
        raise DataError(
            f"{place} raised {type(cause).__name__}. The site's own log has the message."
        ) from None


def failure(config: NodeConfig, cause: str) -> bytes:
    return codec.encode(NodeFailure(config.get("partition-id"), cause))


@lru_cache(maxsize=1)
def _hosts(run: int) -> Any:
    """Return a cache of hosts that lasts for one run, as a site may change its file before the next."""
    forget_readers()
    return lru_cache(maxsize=128)(Host)


class Host:
    """This node's share of one problem."""

    short_lived = False

    def __init__(
        self,
        text: str,
        digests: tuple[tuple[str, str], ...],
        partition: int,
        partitions: int,
        folder: str,
    ) -> None:
        keys, self.partition, self.partitions = json.loads(text), partition, partitions
        sites = Problem.model_validate(keys).site_files
        self.sites = {index: sites[index] for index in hosted(len(sites), partition, partitions)}
        own = {path for paths in self.sites.values() for path in paths.values()}
        others = {path for paths in sites for path in paths.values()} - own
        expected = dict.fromkeys(own, "") | {path: d for path, d in digests if path not in others}
        found = {path: _find(path, wanted, folder) for path, wanted in expected.items()}
        self.places = {path: place for path, place in found.items() if place}
        self.digests = {
            place: expected[path] for path, place in self.places.items() if expected[path]
        }
        self.problem = Problem.model_validate(relocated(keys, self.places))
        threadpool_limits(1)

    @cached_property
    def cohort(self) -> Cohort | None:
        return build_cohort(self.problem, self.partition, self.partitions)

    @property
    def ids(self) -> range:
        if self.cohort is None:
            raise DataError(
                "it hosts no client, and so has no term in a masked sum. Use fewer nodes."
            )
        return self.cohort.ids

    def answer(self, request: Request) -> Any:
        if isinstance(request, SurveySites):
            return self.surveys
        if self.cohort is None:
            return None
        self.cohort.short_lived = self.short_lived
        reply = self.cohort.answer(with_turns(request, self._with_algorithm))
        if self.sites and isinstance(reply, Description):
            return replace(reply, labels=None)  # a small count by label tells of single rows
        return reply

    def keep(self, models: OwnModels, folder: Path, name: str) -> None:
        keep_models(models, folder, name, self.problem, self.digests, self.ids)

    def _with_algorithm(self, request: Train) -> Train:
        kind, options = relocated([request.recipe.kind, request.recipe.options], self.places)
        algorithm = assemble(kind, options).algorithm.with_values(request.recipe.values)
        if algorithm.has_own_models:
            algorithm = algorithm.for_model(self.description)
        return replace(request, algorithm=algorithm)

    @cached_property
    def description(self) -> Description:
        assert self.cohort
        return self.cohort.describe()

    @cached_property
    def surveys(self) -> Surveys:
        from fedbatch.experiment.problems.surveys import site_survey

        surveys = [site_survey(self.problem, index) for index in self.sites]
        own = (path for paths in self.sites.values() for path in paths.values())
        return Surveys(surveys, {path: digest(self.places[path]) for path in own})


def _find(path: str, expected: str, folder: str) -> str | None:
    """Return this node's copy of a file: in its data folder, or else at the same path."""
    nearby = [Path(folder, PureWindowsPath(path).name)] if folder else []  # either kind of slash
    found = next((str(place) for place in (*nearby, Path(path)) if place.is_file()), None)
    if not found and path.endswith(".py"):
        return None  # it may be a module that is installed here. If not, loading it names it.
    if not found:
        raise DataError(f"it lacks {path}. Put it there, or in a folder given as its data-dir.")
    if expected and digest(found) != expected:
        raise DataError(f"its {found} differs from the file that the run began with")
    return found
