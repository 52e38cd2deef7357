"""`chiedge doctor`."""

import click


@click.command()
@click.pass_context
def command(context: click.Context) -> None:
    """Check this machine, and give the fix for each fault. Exits with 1 if there is a problem."""
    from chiedge.doctor import examine

    healthy = True
    for finding in examine():
        click.echo(f"{finding.verdict:8} {finding.topic}: {finding.detail}")
        if finding.fix:
            click.echo(f"{'':8} fix: {finding.fix}")
        healthy &= finding.verdict != "problem"
    context.exit(0 if healthy else 1)
