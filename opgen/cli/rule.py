"""`opgen rule`."""

import click


@click.command()
@click.argument("name", required=False)
@click.option("--markdown", is_flag=True, help="Print the manual's page of all rules.")
def rule(name: str | None, markdown: bool) -> None:
    """List the rules, or explain one."""
    from opgen.checks.rule import find_rule
    from opgen.report import manual

    if name:
        click.echo(manual.explanation(find_rule(name)))
    else:
        click.echo(manual.page() if markdown else manual.listing())
