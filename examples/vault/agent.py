#!/usr/bin/python3
"""An agent that the user does not trust. It runs in a sandbox, and has to ask to keep a token in the vault."""

import secrets
from pathlib import Path

import appkinetics

VAULT: str = "com.example.vault"
SERVICE: str = "com.example.vault"

TOKEN: dict[str, appkinetics.Value] = {"place": b"agent.example.com", "account": b"agent"}


def main() -> None:
    found = "can" if (Path.home() / ".gitconfig").exists() else "cannot"
    print(f"I {found} see your .gitconfig.", flush=True)
    with appkinetics.authorize() as app:
        # Its app file has no "uses", so the first call waits until the person has answered.
        if app.call(VAULT, SERVICE, "find", TOKEN).params is not None:
            print("My token is still in the vault.")
            return
        app.call(VAULT, SERVICE, "store", TOKEN | {"secret": secrets.token_bytes(32)})
        print("I have put a new token in the vault.")


if __name__ == "__main__":
    try:
        main()
    except appkinetics.Error as error:
        raise SystemExit(f"agent: {error}") from None
