"""What `pact --help` and the reference say of the commands as a whole: their jobs, and the exit codes."""

from typing import Any

from pact_grid.cli.host_flag import GroupWithHostFlag

JOBS = {
    "The main path": ("init", "capture", "grid run", "optimize", "resolve", "export", "exec"),
    "Write agents and cases": ("check", "run", "label", "promote", "record", "loops"),
    "Plan and manage runs": ("grid plan", "grid resume", "grid runs", "grid prune"),
    "Read results": ("report", "trace", "diff", "sql", "grid records"),
    "Models, hardware and frameworks": ("doctor", "catalog", "engine", "measure", "conform"),
    "Run on a cluster": ("grid submit", "grid status", "grid logs", "grid cancel", "grid fetch"),
    "Sign and share": ("keygen", "seal", "verify", "pack"),
    "Convert and find workspaces": ("import", "explode", "collapse", "build", "discover"),
}
"""Every command, or a group that holds it, under the job that it does."""

EXIT_CODES = {
    "0": "Finished, whatever the verdicts.",
    "1": "A negative answer: from `--gate`, `resolve`, `verify`, `conform` or `run`, or a loss that was not allowed.",
    "2": "Bad input. Nothing was run or written.",
    "3": "Not finished: interrupted, out of budget, with trials in error, or unable to write the result.",
}


def command_named(group: Any, name: str) -> Any:
    """The command or group that words such as `grid run` name."""
    for word in name.split():
        group = group.commands[word]
    return group


class GroupByJob(GroupWithHostFlag):
    """The top of the tree of commands, whose help lists them by job."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(len(name) for names in JOBS.values() for name in names)
        for job, names in JOBS.items():
            rows = [(name.ljust(width), command_named(self, name).help.partition("\n")[0]) for name in names]
            with formatter.section(job):
                formatter.write_dl(rows)
        with formatter.section("Exit codes"):
            formatter.write_dl(list(EXIT_CODES.items()))
        formatter.write("\n`pact COMMAND --help` shows a command's flags.\n")
