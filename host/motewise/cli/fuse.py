"""`motewise fuse`: learn to fuse a table of readings, and apply what was learnt."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from motewise.cli._notes import print_notes
from motewise.cli._tables import DateOrder, Decimal, Missing, Sheet

TablePath = Annotated[Path, typer.Argument(metavar="TABLE", help="A row per moment and a column per sensor.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Fuse a table of sensor readings into a number or a class.", no_args_is_help=True)
    group.command()(train)
    group.command()(apply)
    app.add_typer(group, name="fuse")


def train(
    table: TablePath,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to learn.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="COLUMN", help="Use just these, dates and times too; repeat for each."),
    ] = None,
    ignore: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Leave out; repeat for each.")] = None,
    kind: Annotated[
        str, typer.Option(help="number, class, or auto: text and a few whole numbers are classes.")
    ] = "auto",
    method: Annotated[str, typer.Option(help="linear, bp, fs-bp, or auto: the best on held-out time.")] = "auto",
    hidden: Annotated[int, typer.Option(help="Hidden units in each of the three networks averaged.")] = 24,
    activation: Annotated[str, typer.Option(help="relu, or the paper's sigmoid.")] = "relu",
    memory: Annotated[bool, typer.Option(help="Let earlier rows count, if that validates better.")] = True,
    seed: int = 0,
    sheet: Sheet = None,
    missing: Missing = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
) -> None:
    """Learn one column from the others, and say which method won."""
    from motewise._common.kinds import model_kind
    from motewise._common.output import progress, refuse_overwrite
    from motewise.modelfile import save_model
    from motewise.tables import read_table

    refuse_overwrite(output, table, kind=model_kind("fuse"))
    rows = read_table(table, decimal=decimal, date_order=date_order, sheet=sheet, missing=missing or ())
    from motewise.fuse import train_table  # slow to import, so after any refusal
    from motewise.fuse.fusing import settings_of

    with progress("Validating", 1) as advance:
        trained = train_table(
            rows,
            target,
            inputs=inputs or (),
            ignore=ignore or (),
            kind=kind,
            find_missing="none" not in (missing or ()),
            method=method,
            hidden=hidden,
            activation=activation,
            memory=memory,
            seed=seed,
            advance=advance,
        )
    save_model(trained.model, output)
    print_notes(*trained.notes)
    classes = settings_of(trained.model)["classes"]
    print(f"Macro-F1 of {len(classes)} classes on held-out time:" if classes else "RMSE on held-out time:")
    for name, score in trained.scores.items():
        print(f"  {name:7} {score:.4g}")
    print(f"Chose {trained.method}, on each row {'and its recent change' if trained.memory else 'alone'}.")


def apply(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From `fuse train`.")],
    table: TablePath,
    sheet: Sheet = None,
    missing: Missing = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
) -> None:
    """Print the target column as CSV, a row for each of the table's."""
    import csv
    import math

    from motewise._common.output import spreadsheet_text
    from motewise.modelfile import load_model
    from motewise.tables import read_table

    loaded, rows = (
        load_model(model, "fuse"),
        read_table(table, decimal=decimal, date_order=date_order, sheet=sheet, missing=missing or ()),
    )
    from motewise.fuse import apply_table  # slow to import, so after any refusal
    from motewise.fuse.columns import columns_of
    from motewise.fuse.fusing import settings_of

    fused = apply_table(loaded, rows)
    print_notes(*fused.notes)
    settings = settings_of(loaded)
    if settings["classes"]:
        cells = map({name: spreadsheet_text(name) for name in ["", *settings["classes"]]}.get, fused.values)
    else:
        decimals = max(0, math.ceil(-math.log10(settings["step"])))
        cells = map(lambda value: "" if math.isnan(value) else f"{value:z.{decimals}f}", fused.values.tolist())  # noqa: C417
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([spreadsheet_text(columns_of(loaded)["target"])])
    writer.writerows(zip(cells))
