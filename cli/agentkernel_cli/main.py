"""The `agentkernel` command. Each subcommand is imported only when it is used."""

import os
import sys

from cyclopts import App, CycloptsError

from agentkernel_server import __version__
from agentkernel_server.errors import SetupError

app = App(name="agentkernel", version=__version__, help="An agent runtime. With no command, it runs `serve`.")
app.command("agentkernel_cli.admin.serve:serve", name="serve", help="Run the kernel.")
app.command("agentkernel_cli.clients.run:run", name="run", help="Send one message to a kernel, and print the answer.")
app.command("agentkernel_cli.clients.chat.command:chat", name="chat", help="Chat with a kernel in the terminal.")
app.command("agentkernel_cli.clients.watch.command:watch", name="watch", help="Wake an agent when files change.")
app.command(
    "agentkernel_cli.clients.approvals:app", name="approvals", help="List, approve and deny waiting tool calls."
)
app.command("agentkernel_cli.clients.agents.commands:app", name="agents", help="Keep agent definitions in a TOML file.")
app.command("agentkernel_cli.clients.schedules:app", name="schedules", help="Send messages at set times.")
app.command("agentkernel_cli.clients.usage:usage", name="usage", help="Show requests, tokens and cost.")
app.command("agentkernel_cli.admin.console:console", name="console", help="Serve the web console for a remote kernel.")
app.command(
    "agentkernel_cli.clients.tools.commands:mcp", name="mcp", help="Serve the tools of MCP servers to a kernel."
)
app.command("agentkernel_cli.clients.tools.commands:workspace", name="workspace", help="Serve file and shell tools.")
app.command("agentkernel_cli.clients.evaluation.command:evaluate", name="eval", help="Measure an agent on a benchmark.")
app.command(
    "agentkernel_cli.clients.replay.command:replay", name="replay", help="Try a session with another prompt or model."
)
app.command("agentkernel_cli.admin.tokens:app", name="token", help="Create, list and revoke access tokens.")
app.command("agentkernel_cli.admin.secret_key:app", name="secret-key", help="Change the key that encrypts stored keys.")
app.command("agentkernel_cli.admin.budgets:app", name="budget", help="Cap what a tenant or an account may spend.")
app.command("agentkernel_cli.admin.sessions:app", name="sessions", help="List, show and delete stored sessions.")
app.command(
    "agentkernel_cli.admin.backup:backup", name="backup", help="Back up the database, even while a kernel runs."
)
app.command("agentkernel_cli.admin.backup:export", name="export", help="Export sessions, or a test script.")
app.command("agentkernel_cli.admin.backup:import_folders", name="import", help="Import sessions from folders.")
app.command("agentkernel_cli.admin.migrate:migrate", name="migrate", help="Copy a stopped kernel's data to Postgres.")
app.command("agentkernel_cli.admin.fake_model:fake_model", name="fake-model", help="Serve a scripted model for tests.")
app.command("agentkernel_cli.admin.doctor:doctor", name="doctor", help="Test each configured model provider.")
app.command(
    "agentkernel_cli.clients.a2a.commands:app",
    name="a2a",
    help="Serve the kernel as an A2A agent, or call other agents.",
)


def main() -> None:
    arguments = sys.argv[1:]
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")):
        arguments = ["serve", *arguments]
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        print(f"agentkernel: {' '.join(str(error).split())} See --help.", file=sys.stderr)
        sys.exit(2)
    except SetupError as error:
        sys.exit(f"agentkernel: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # The reader closed the pipe, as `head` does. Redirect stdout, or the flush at exit would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
