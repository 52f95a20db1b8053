"""`slabwatch users`: who may sign in to the page. A running daemon follows each change at once."""

import sys
from getpass import getpass
from typing import Annotated

from cyclopts import App, Parameter

from slabwatch.commands.options import DEFAULT_CONFIG, Config, Json
from slabwatch.commands.output import print_json, print_table
from slabwatch.errors import SlabwatchError
from slabwatch.site import users
from slabwatch.site.config import load_site

app = App(name="users", help="Say who may sign in to the page, and act on cases there.")
Name = Annotated[str, Parameter(help="The name with which the person signs in, and which the records show.")]


@app.command
def add(name: Name, *, config: Config = DEFAULT_CONFIG) -> None:
    """Add a user. The password is asked for in a terminal, and is otherwise read from standard input."""
    site = load_site(config)
    name = users.new_name(users.read_users(site.state_dir), name)
    users.add_user(site.state_dir, name, _new_password(name))
    no_page = "" if site.http else " The site has no page yet: add `http: {}` to site.yaml."
    print(f"{name} can now sign in to the page of {site.name}.{no_page}")


@app.command
def password(name: Name, *, config: Config = DEFAULT_CONFIG) -> None:
    """Give a user a new password, which signs them out everywhere and ends a wait after wrong guesses."""
    site = load_site(config)
    name = users.find_user(users.read_users(site.state_dir), name).name
    users.set_password(site.state_dir, name, _new_password(name))
    print(f"{name} has a new password, and is signed out everywhere.")


@app.command
def remove(name: Name, *, config: Config = DEFAULT_CONFIG) -> None:
    """Remove a user, which signs them out everywhere. Their name stays in the records of what they did."""
    site = load_site(config)
    user = users.remove_user(site.state_dir, name)
    can_read = " Whoever knows the site's secret can still read the page."
    print(f"{user.name} is removed and signed out.{can_read if site.http and site.http.secret_file else ''}")


@app.command(name="list")
def list_users(*, config: Config = DEFAULT_CONFIG, json: Json = False) -> None:
    """List the users."""
    names = [user.name for _, user in sorted(users.read_users(load_site(config).state_dir).items())]
    if json:
        return print_json({"name": name} for name in names)
    empty = "No users, so the page is read-only. `slabwatch users add NAME` adds one."
    return print_table(["name"], ([name] for name in names), empty)


def _new_password(name: str) -> str:
    """Read a password. It is never an option, because every account can see a command's options."""
    if not sys.stdin.isatty():
        return sys.stdin.readline(2 * users.MAX_PASSWORD_CHARACTERS).removeprefix("\ufeff").rstrip("\r\n")
    try:
        typed = getpass(f"New password for {name}: ")
        if getpass("The same again: ") != typed:
            raise SlabwatchError("the two passwords differ, so nothing was changed")
    except EOFError:
        raise SlabwatchError("no password was given, so nothing was changed") from None
    return typed
