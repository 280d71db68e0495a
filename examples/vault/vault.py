#!/usr/bin/python3
"""Keeps secrets in an encrypted database, and gives each one only to the app that stored it."""

import appkinetics

SERVICE: str = "com.example.vault"

SCHEMA: str = """
    CREATE TABLE IF NOT EXISTS secrets (
        owner TEXT NOT NULL,
        place BLOB NOT NULL,
        account BLOB NOT NULL,
        secret BLOB NOT NULL,
        UNIQUE (owner, place, account)
    )
"""

# The owner always comes from `request.sender`, which has been proved. Parameters are only the caller's word.
MATCHES: str = "owner = ? AND place = ? AND account = coalesce(?, account)"


def optional(request: appkinetics.Request, name: str) -> bytes | None:
    """One of the request's parameters. An error names it, and never shows its value."""
    if not isinstance(request.params, dict):
        raise appkinetics.InvalidParams("The parameters must be an object.")
    value = request.params.get(name)
    if value is not None and not isinstance(value, bytes):
        raise appkinetics.InvalidParams(f'"{name}" must be bytes.')
    return value


def required(request: appkinetics.Request, name: str) -> bytes:
    value = optional(request, name)
    if value is None:
        raise appkinetics.InvalidParams(f'"{name}" is missing.')
    return value


def provide(app: appkinetics.App, database: appkinetics.Database) -> None:
    @app.provide(SERVICE, "store")
    def store(request: appkinetics.Request) -> None:
        values = [required(request, name) for name in ("place", "account", "secret")]
        database.execute("INSERT OR REPLACE INTO secrets VALUES (?, ?, ?, ?)", [request.sender, *values])

    @app.provide(SERVICE, "find")
    def find(request: appkinetics.Request) -> appkinetics.Value:
        rows = database.query(
            f"SELECT account, secret FROM secrets WHERE {MATCHES} ORDER BY rowid DESC LIMIT 1",
            [request.sender, required(request, "place"), optional(request, "account")],
        )
        return rows[0] if rows else None

    @app.provide(SERVICE, "erase")
    def erase(request: appkinetics.Request) -> None:
        database.execute(
            f"DELETE FROM secrets WHERE {MATCHES} AND secret = coalesce(?, secret)",
            [request.sender, required(request, "place"), optional(request, "account"), optional(request, "secret")],
        )


def main() -> None:
    with appkinetics.authorize() as app:
        database = app.files.database("secrets.db")
        database.execute(SCHEMA)
        provide(app, database)
        app.start_serving(threads=0)
        print("The vault is open.", flush=True)
        app.serve()


if __name__ == "__main__":
    try:
        main()
    except appkinetics.Error as error:
        raise SystemExit(f"vault: {error}") from None
