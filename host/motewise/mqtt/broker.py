"""Where a broker is, and its credentials."""

import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

from motewise.errors import MotewiseError

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_LEVELS = re.compile(r"[\w.-]+(/[\w.-]+)*", re.A)
_FORM = "write it like mqtt://host, or mqtts://host:8883/prefix for TLS"
VARIABLE = "MOTEWISE_MQTT_"


@dataclass(frozen=True)
class Broker:
    host: str
    port: int = 1883
    prefix: str = "motewise"
    discovery_prefix: str = "homeassistant"  # empty for no discovery
    tls: ssl.SSLContext | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @classmethod
    def from_url(cls, url: str, environment: Mapping[str, str] = os.environ) -> Self:
        """Credentials and certificates come from the MOTEWISE_MQTT_ variables. No message repeats the URL."""
        if "@" in url:
            raise MotewiseError(
                f"the broker's URL holds credentials, which other users of this computer can read; put them in "
                f"{VARIABLE}USERNAME and {VARIABLE}PASSWORD"
            )
        try:
            parts = urlsplit(url.strip() if "://" in url else f"mqtt://{url.strip()}")
            port = parts.port or _PORTS[parts.scheme]
            if parts.scheme not in _PORTS or not parts.hostname or "?" in url or "#" in url:
                raise ValueError
            parts.hostname.encode("idna")
        except (KeyError, ValueError):
            raise MotewiseError(f"the broker's URL cannot be read; {_FORM}") from None
        prefix = unquote(parts.path).strip("/") or cls.prefix
        discovery_prefix = environment.get(VARIABLE + "DISCOVERY", cls.discovery_prefix).strip("/")
        for what, levels in ("the URL's topic prefix", prefix), (VARIABLE + "DISCOVERY", discovery_prefix):
            if levels and (len(levels) > 200 or not _LEVELS.fullmatch(levels)):
                raise MotewiseError(f"{what} must be up to 200 letters, digits and . _ - /; correct it")
        settings = {
            name: environment.get(VARIABLE + name) or None for name in ("USERNAME", "PASSWORD", "CA", "CERT", "KEY")
        }
        for name, needed in ("PASSWORD", "USERNAME"), ("KEY", "CERT"):
            if settings[name] and not settings[needed]:
                raise MotewiseError(f"{VARIABLE}{name} is set without {VARIABLE}{needed}; set both")
        if parts.scheme == "mqtt" and (settings["CA"] or settings["CERT"]):
            raise MotewiseError(
                f"{VARIABLE}CA or {VARIABLE}CERT is set, but the URL has no TLS; start it with mqtts://"
            )
        tls = _tls(settings["CA"], settings["CERT"], settings["KEY"]) if parts.scheme == "mqtts" else None
        return cls(parts.hostname, port, prefix, discovery_prefix, tls, settings["USERNAME"], settings["PASSWORD"])


def _tls(authority: str | None, certificate: str | None, key: str | None) -> ssl.SSLContext:
    """It always checks the broker's certificate and name."""
    what = f"{authority} ({VARIABLE}CA)"
    try:
        context = ssl.create_default_context(cafile=authority)
        if certificate:
            what = f"{certificate} ({VARIABLE}CERT) or its key"
            context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise MotewiseError(f"{what} cannot be used: {error.strerror}; name a PEM file with no passphrase") from None
    return context
