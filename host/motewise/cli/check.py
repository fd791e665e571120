"""motewise check"""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from motewise.cli._roadside import PortName, SiteFile, site_folder, stop_on_signals, virtual_port


def register(app: typer.Typer) -> None:
    app.command()(check)


def check(
    site_file: SiteFile = Path("site.toml"),
    port: PortName = None,
    model: Annotated[str | None, Option("--model", "-m", help="The model that the boards should have.")] = None,
    days: Annotated[float | None, Option(help="Say what batteries a count of this length needs.")] = None,
    vehicles_per_day: Annotated[int, Option(min=0, max=200_000, help="The traffic to plan for.")] = 15_000,
    offline: Annotated[bool, Option("--offline", help="Only plan the batteries; needs no board.")] = False,
    wait: Annotated[float, Option(min=0, max=3600, help="Seconds to wait for vehicles to test with.")] = 120,
    hiss: Annotated[
        int | None, Option(metavar="ID", help="Hiss when asked, to test which way round that node's pair is.")
    ] = None,
    show_all: Annotated[bool, Option("--all", help="Print every test, with those that passed.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Test the head and every node at the roadside, and set the head's time. Exits 1 if a test fails."""
    from motewise import check as checks
    from motewise.check.describe import describe_findings
    from motewise.site import load_site

    site, folder = load_site(site_file), site_folder(site_file)
    if offline:
        findings = checks.battery_findings(site, 7 if days is None else days, vehicles_per_day, folder)
    else:
        from motewise.flash import load_site_model

        findings = checks.check(
            site,
            port or virtual_port("head"),
            model=load_site_model(site, model) if model else None,
            days=days,
            vehicles_per_day=vehicles_per_day,
            wait_s=wait,
            hiss=hiss,
            folder=folder,
            stop=stop_on_signals(),
            say=lambda text: print(text, file=sys.stderr),
        )
    if as_json:
        print(json.dumps([finding._asdict() for finding in findings]))
    else:
        print(describe_findings(findings, show_all))
    if any(finding.verdict == checks.FAIL for finding in findings):
        raise typer.Exit(1)
