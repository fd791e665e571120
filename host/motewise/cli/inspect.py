"""motewise inspect"""

from pathlib import Path
from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    app.command()(inspect)


def inspect(
    path: Annotated[Path, typer.Argument(help="A model (or the word starter), a recording or a site file.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    quick: Annotated[bool, typer.Option("--quick", help="Do not read a recording's sound for its levels.")] = False,
) -> None:
    """Describe a model, a recording or a site file."""
    import json

    from motewise.inspection import as_text, describe

    facts = describe(path, listen=not quick)
    print(json.dumps(facts) if as_json else as_text(facts))
