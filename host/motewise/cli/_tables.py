"""Options for every command that reads a table; pass them on to `read_table`."""

from typing import Annotated

import typer

Decimal = Annotated[
    str | None, typer.Option("--decimal", metavar="MARK", help="Decimal mark, . or , if the table leaves it unclear.")
]
DateOrder = Annotated[
    str | None, typer.Option("--date-order", metavar="ORDER", help="dmy, mdy or ymd, for dates such as 01/02/2024.")
]
Sheet = Annotated[str | None, typer.Option("--sheet", metavar="NAME", help="In a workbook that has several.")]
Missing = Annotated[
    list[str] | None, typer.Option("--missing", metavar="CODE", help="Stands for no value, as -200 may. Repeatable.")
]
