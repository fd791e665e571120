"""The site file's [wifi] section. Like the key, none of it is ever written to a recording, a log or a message."""

import re
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator

TEMPLATE = """
# For a head that publishes by itself. It needs power = "mains" under [head].
# [wifi]
# network = "Depot"  # 2.4 GHz, on a channel from 1 to 11
# password = ""
# broker = "mqtt://homeassistant.local"  # or mqtts://, with broker_ca = "authority.pem"
# broker_username = ""
# broker_password = ""
"""

_Text = Annotated[str, Field(max_length=200)]


class Wifi(BaseModel):
    """The three files are PEM, and their paths start at the site file's folder."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, defer_build=True)

    network: str
    password: SecretStr = SecretStr("")  # empty for an open network
    broker: str
    broker_username: _Text = ""
    broker_password: Annotated[SecretStr, Field(max_length=200)] = SecretStr("")
    broker_ca: str = ""
    broker_cert: str = ""
    broker_key: str = ""
    discovery: _Text = "homeassistant"  # Home Assistant's prefix; empty for no discovery
    ntp: _Text = "pool.ntp.org"

    @property
    def broker_url(self) -> str:
        return self.broker.strip() if "://" in self.broker else f"mqtt://{self.broker.strip()}"

    @property
    def has_tls(self) -> bool:
        return self.broker_url.lower().startswith("mqtts:")

    @field_validator("broker")
    @classmethod
    def _no_credentials(cls, url: str) -> str:
        if "@" in url:
            raise ValueError("holds credentials; put them in broker_username and broker_password")
        return url

    @field_validator("network")
    @classmethod
    def _ssid(cls, name: str) -> str:
        if not 0 < len(name.encode()) <= 32:
            raise ValueError("must be the Wi-Fi network's name, of 1 to 32 bytes")
        return name

    @field_validator("password")
    @classmethod
    def _passphrase(cls, password: SecretStr) -> SecretStr:
        text = password.get_secret_value()
        if text and not (8 <= len(text.encode()) <= 63 or re.fullmatch("[0-9a-fA-F]{64}", text)):
            raise ValueError("must be 8 to 63 characters, or empty for an open network")
        return password

    @field_validator("ntp")
    @classmethod
    def _host(cls, host: str) -> str:
        if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*", host, re.A):
            raise ValueError("must be a host name or an IPv4 address, with no port")
        return host

    @model_validator(mode="after")
    def _pairs(self) -> Self:
        for name, needed in ("password", "username"), ("key", "cert"), ("cert", "key"):
            if getattr(self, f"broker_{name}") and not getattr(self, f"broker_{needed}"):
                raise ValueError(f"broker_{name} is given without broker_{needed}; give both")
        if self.has_tls and not self.broker_ca:
            raise ValueError("a head has no authorities of its own; name the broker's PEM file in broker_ca")
        if not self.has_tls and (self.broker_ca or self.broker_cert):
            raise ValueError("broker_ca or broker_cert is given, but broker has no TLS; start it with mqtts://")
        return self
