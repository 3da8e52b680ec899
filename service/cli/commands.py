"""Every command of `ndops`."""

import typer

from service.cli import catalogue, run, serve, stored, warm

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def ndops() -> None:
    """ND4J's tensor ops, with their gradients, as an HTTP service."""


app.command()(serve.serve)
app.command()(catalogue.ops)
app.command()(catalogue.describe)
app.command(context_settings=run.CONTEXT)(run.run)
app.add_typer(stored.tensors, name="tensors")
app.add_typer(stored.graphs, name="graphs")
app.command()(serve.openapi)
app.command()(warm.warm)
