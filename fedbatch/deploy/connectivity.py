"""Whether a site can reach the server, and advice for its administrator if not."""

import http.client
import socket
import ssl
import time
import urllib.error
import urllib.request
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Literal, NamedTuple

_SECONDS_AHEAD, _SECONDS_BEHIND = 5, 305
"""Flower refuses a node whose clock is further from the server's."""
_HOSTNAME_MISMATCHES, _OUT_OF_DATE = (62, 64), (9, 10)
"""OpenSSL's verification codes."""


class Diagnosis(NamedTuple):
    status: int | None = None
    """The HTTP status of the Fleet routes, or None if they were not reached."""
    cause: Literal["", "name", "silence", "certificate", "clock"] = ""
    """What keeps a node from joining, if anything does."""
    advice: str = ""
    proxy: bool = False
    """Whether the server is reached through the environment's proxy."""


class Route:
    def __init__(self, address: str, authority: Path) -> None:
        self.address, self.host = address, address.rpartition(":")[0]
        self.trust = ssl.create_default_context(cafile=authority)
        proxies = urllib.request.getproxies()
        self.proxy = proxies.get("https") or proxies.get("all")

    def diagnose(self) -> Diagnosis:
        """Return what a request finds. It goes direct first, since Docker passes in needless proxies."""
        direct = self._ask(None)
        if direct.status or not self.proxy or urllib.request.proxy_bypass(self.host):
            return direct
        if (proxied := self._ask(self.proxy)).status or proxied.cause == "certificate":
            return proxied._replace(proxy=True)
        advice = f"{direct.advice} The proxy in HTTPS_PROXY did not reach it either."
        return direct._replace(advice=advice)

    def _ask(self, proxy: str | None) -> Diagnosis:
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({"https": proxy} if proxy else {}),
            urllib.request.HTTPSHandler(context=self.trust),
        )
        try:
            response = opener.open(f"https://{self.address}/v1/fleet/", timeout=3)
        except urllib.error.HTTPError as error:
            response = error
        except (OSError, http.client.HTTPException) as error:
            return self._explain(getattr(error, "reason", error))
        with response:
            return _with_clock(response.status, response.headers["Date"])

    def _explain(self, error: object) -> Diagnosis:
        if isinstance(error, socket.gaierror):
            advice = f"The name {self.host} does not resolve here. Check its spelling and this host's DNS."
            return Diagnosis(None, "name", advice)
        if not isinstance(error, ssl.SSLCertVerificationError):
            cure = "The server may not have started, or a firewall is in the way."
            return Diagnosis(
                None, "silence", f"Nothing answers at {self.address} ({error}). {cure}"
            )
        if error.verify_code in _HOSTNAME_MISMATCHES:
            cure = f"is for another name than {self.host}. Use the name that `fedbatch deploy --server` got"
        elif error.verify_code in _OUT_OF_DATE:
            cure = "is not valid at this host's date. Set its clock"
        else:
            cure = (
                "is not signed by this site's ca.crt, which may be from an older `fedbatch deploy`. "
                "Get this site's folder from the same `deploy` as the server's"
            )
        return Diagnosis(None, "certificate", f"The server's certificate {cure}.")


def _with_clock(status: int, date: str | None) -> Diagnosis:
    # The header is cut to whole seconds, so the lead is known to within half a second.
    lead = time.time() - parsedate_to_datetime(date).timestamp() - 0.5 if date else 0
    if -_SECONDS_BEHIND + 1 < lead < _SECONDS_AHEAD:
        return Diagnosis(status)
    where = f"{abs(lead):.0f} s {'ahead of' if lead > 0 else 'behind'}"
    advice = f"This host's clock is {where} the server's, so Flower refuses it. Set both clocks."
    return Diagnosis(status, "clock", advice)
