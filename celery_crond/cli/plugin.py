"""`celery -A app crond …`. Every `celery` command imports this, and so hooks the workers."""

from typing import Any

import click


class LazyCommands(click.Group):
    """Imports the subcommands only when one is wanted."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        self._load()
        return list(self.commands)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands:
            self._load()
        return self.commands.get(cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        from celery_crond.errors import CrondError, ScheduleError
        from celery_crond.util.text import printable

        try:
            return super().invoke(ctx)
        except CrondError as error:
            is_list = isinstance(error, ScheduleError)
            raise click.ClickException(str(error) if is_list else printable(error)) from None

    def _load(self) -> None:
        from celery_crond.cli import action_commands, report_commands
        from celery_crond.cli.import_commands import import_jobs
        from celery_crond.cli.web_command import web

        for command in (*report_commands.COMMANDS, *action_commands.COMMANDS, import_jobs, web):
            self.commands.setdefault(str(command.name), command)


@click.group(cls=LazyCommands)
@click.pass_context
def crond(ctx: click.Context, /, **preload_options: Any) -> None:
    """See and steer the celery-crond schedule."""
    ctx.meta["crond.app"] = ctx.obj.app
    ctx.meta["crond.app_path"] = ctx.find_root().params.get("app")
    ctx.meta["crond.no_color"] = ctx.obj.no_color
