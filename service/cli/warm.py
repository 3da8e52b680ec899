"""`ndops warm`."""

from pathlib import Path

import click

from service.cli.exits import USAGE_ERROR, fail

USUAL_DTYPES = ("float32", "float64", "int32", "int64")


@click.command()
@click.argument("ops", nargs=-1)
@click.option("--dtype", multiple=True, default=USUAL_DTYPES, help="Repeat it for several.")
@click.option(
    "--into",
    type=Path,
    metavar="DIR",
    show_default="the cache, NDOPS_CACHE_DIR",
    help="The folder to fill. Kernels that the cache holds are copied.",
)
def warm(ops: tuple[str, ...], dtype: tuple[str, ...], into: Path | None) -> None:
    """Compile kernels ahead of their first use.

    They are those of OPS or of every op, for this processor or the level in NDOPS_CPU.
    """
    from ops_core.catalogue import all_ops, find
    from ops_core.dtypes import by_name
    from ops_core.errors import NdopsError
    from ops_core.kernels.runtime import cache
    from ops_core.kernels.target import CPU, runs_here
    from ops_core.warming.compiling import store
    from ops_core.warming.rehearsal import rehearse

    folder = into or cache.directory()
    try:
        chosen = [find(name) for name in ops] if ops else all_ops()
        dtypes = [by_name(name) for name in dtype]
    except NdopsError as error:
        fail(error.detail, USAGE_ERROR)
    rehearsals = rehearse(chosen, dtypes, is_dry=not runs_here())
    with click.progressbar(rehearsals, len(chosen), label="Ops", show_pos=True) as rehearsed:
        orders = {key: order for noted in rehearsed for key, order in noted.items()}
    stores = store(orders, folder)
    with click.progressbar(stores, len(orders), label="Kernels", show_pos=True) as stored:
        try:
            list(stored)
        except OSError as error:
            fail(f"cannot keep kernels in {folder}: {error}")
    click.echo(f"{len(orders)} kernels for {CPU} are in {folder}.")
