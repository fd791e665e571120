"""Why a head on Wi-Fi is not publishing, and what to do about it."""

from motewise_core.store import telemetry

_START_S = 60
# Each hides those after it.
_ADVICE = {
    telemetry.FLAG_NETWORK_CHANNEL: "the access point is on a channel that nodes may not use; set it to 1 to 11",
    telemetry.FLAG_NO_NETWORK: "it has not joined; check network and password under [wifi], and its range at 2.4 GHz",
    telemetry.FLAG_BROKER_UNTRUSTED: "the broker's certificate is not trusted; check broker_ca, and the name in broker",
    telemetry.FLAG_BROKER_REFUSED: (
        "the broker refuses it or some of its messages; check broker_username and broker_password, that the broker"
        " speaks MQTT 5, and its access control and packet limit"
    ),
    telemetry.FLAG_NO_TIME: "NTP does not answer; let UDP port 123 through, or name a local server in ntp",
    telemetry.FLAG_NO_BROKER: "the broker does not answer; check broker, mqtt:// against mqtts://, and broker_cert",
}


def is_starting(flags: int, uptime_s: int) -> bool:
    """Opening the port may have rebooted the head, so it is too early to judge."""
    return bool(flags & telemetry.ON_WIFI and wifi_problem(flags)) and uptime_s < _START_S


def wifi_problem(flags: int) -> str:
    """From the head's flags. Empty if there is none."""
    if not flags & telemetry.ON_WIFI:
        return "it was flashed without [wifi]; run `motewise update`"
    return next((advice for flag, advice in _ADVICE.items() if flags & flag), "")
