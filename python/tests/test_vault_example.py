"""Drives examples/vault with the real git."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import appkinetics

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/vault"
HELPER = [sys.executable, str(EXAMPLE / "git-credential-vault")]
VAULT_ID = "com.example.vault"
HELPER_ID = "com.example.git-credential"
SITE = b"protocol=https\nhost=example.com\n"


def environment(bundle_id):
    return os.environ | {"APPKINETICS_APP": bundle_id}


class Vault:
    def __init__(self):
        self.process = None

    def start(self):
        words = [sys.executable, EXAMPLE / "vault.py"]
        self.process = subprocess.Popen(
            words, env=environment(VAULT_ID), stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        assert self.process.stdout.readline() == b"The vault is open.\n"

    def stop(self):
        """Returns what else it has printed."""
        if self.process is None:
            return b""
        self.process.terminate()
        output, _ = self.process.communicate()
        self.process = None
        return output


class Git:
    def __init__(self, home):
        self.home = home
        self.environment = {
            name: value
            for name, value in environment(HELPER_ID).items()
            if not name.startswith("GIT_") and name not in ("SSH_ASKPASS", "XDG_CONFIG_HOME")
        }
        self.environment |= {"HOME": str(home), "GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        self.configure("credential.helper", "!" + shlex.join(HELPER))

    def run(self, *arguments, text=b""):
        return subprocess.run(["git", *arguments], input=text, env=self.environment, cwd=self.home, capture_output=True)

    def configure(self, name, value):
        self.run("config", "--global", name, value).check_returncode()

    def tell(self, action, text):
        # Git ignores a helper's failure, so only its standard error shows one.
        ending = self.run("credential", action, text=text)
        assert (ending.returncode, ending.stdout, ending.stderr) == (0, b"", b"")

    def fill(self, text):
        """The user name and password, or None where git would have asked for them."""
        ending = self.run("credential", "fill", text=text)
        if ending.returncode != 0:
            assert ending.stderr.startswith(b"fatal: could not read")
            return None
        attributes = dict(line.split(b"=", 1) for line in ending.stdout.split(b"\n") if line)
        return attributes[b"username"], attributes[b"password"]


@pytest.fixture
def vault(appkinetics_broker):
    appkinetics_broker.register(VAULT_ID, provides=[VAULT_ID])
    vault = Vault()
    try:
        vault.start()
        yield vault
    finally:
        output = vault.stop()
    assert output == b""


@pytest.fixture
def git(appkinetics_broker, tmp_path):
    appkinetics_broker.register(HELPER_ID)
    return Git(tmp_path)


def test_git_gets_back_what_it_approved_until_it_rejects_it(vault, git):
    credential = SITE + b"username=ann\npassword=first\n"
    assert git.fill(SITE) is None
    git.tell("approve", credential)
    assert git.fill(SITE) == (b"ann", b"first")
    git.tell("reject", credential)
    assert git.fill(SITE) is None


def test_password_is_only_for_its_own_protocol_host_and_path(vault, git):
    git.configure("credential.useHttpPath", "true")
    git.tell("approve", b"url=https://example.com/a.git\nusername=ann\npassword=first\n")
    assert git.fill(b"url=https://example.com/a.git\n") == (b"ann", b"first")
    for url in b"http://example.com/a.git", b"https://example.com:8443/a.git", b"https://example.com/b.git":
        assert git.fill(b"url=%b\n" % url) is None


def test_each_account_keeps_its_latest_password(vault, git):
    git.tell("approve", SITE + b"username=ann\npassword=first\n")
    git.tell("approve", SITE + b"username=bob\npassword=second\n")
    git.tell("approve", SITE + b"username=ann\npassword=third\n")
    assert git.fill(SITE) == (b"ann", b"third")
    assert git.fill(SITE + b"username=bob\n") == (b"bob", b"second")
    git.tell("reject", SITE + b"username=ann\n")
    assert git.fill(SITE) == (b"bob", b"second")


def test_any_bytes_survive_a_restart_and_none_are_plain_on_disk(appkinetics_broker, vault, git):
    password = b" =\xff'; -- unmistakable "
    git.tell("approve", SITE + b"username=\xe9\npassword=%b\n" % password)
    assert vault.stop() == b""
    vault.start()
    assert git.fill(SITE) == (b"\xe9", password)
    files = [path for path in Path(appkinetics_broker.home).rglob("*") if path.is_file()]
    assert files
    assert [path for path in files if b"unmistakable" in path.read_bytes()] == []


def test_another_app_can_neither_read_nor_replace_nor_erase_a_secret(appkinetics_broker, vault, git):
    git.tell("approve", SITE + b"username=ann\npassword=first\n")
    other = appkinetics_broker.app("com.example.other")
    params = {"place": b"https\nexample.com\n", "account": b"ann", "owner": HELPER_ID}
    assert other.call(VAULT_ID, VAULT_ID, "find", params).params is None
    other.call(VAULT_ID, VAULT_ID, "erase", params)
    other.call(VAULT_ID, VAULT_ID, "store", params | {"secret": b"its own"})
    assert other.call(VAULT_ID, VAULT_ID, "find", params).params == {"account": b"ann", "secret": b"its own"}
    assert git.fill(SITE) == (b"ann", b"first")


def test_erasing_an_old_secret_leaves_the_new_one(appkinetics_broker, vault):
    app = appkinetics_broker.app("com.example.other")
    app.call(VAULT_ID, VAULT_ID, "store", {"place": b"p", "account": b"a", "secret": b"new"})
    app.call(VAULT_ID, VAULT_ID, "erase", {"place": b"p", "account": b"a", "secret": b"old"})
    assert app.call(VAULT_ID, VAULT_ID, "find", {"place": b"p"}).params == {"account": b"a", "secret": b"new"}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (b"hidden", "The parameters must be an object."),
        ({"place": b"p", "secret": b"hidden"}, '"account" is missing.'),
        ({"place": b"p", "account": b"a", "secret": "hidden"}, '"secret" must be bytes.'),
    ],
)
def test_bad_request_is_refused_without_showing_its_values(appkinetics_broker, vault, params, message):
    app = appkinetics_broker.app("com.example.other")
    with pytest.raises(appkinetics.InvalidParams) as raised:
        app.call(VAULT_ID, VAULT_ID, "store", params)
    assert str(raised.value) == message


def test_helper_says_that_the_vault_is_missing_with_no_traceback(git):
    ending = git.run("credential", "approve", text=SITE + b"username=ann\npassword=hidden\n")
    assert ending.stderr.startswith(b"git-credential-vault: ")
    assert VAULT_ID.encode() in ending.stderr
    assert b"Traceback" not in ending.stderr
    assert b"hidden" not in ending.stderr


def test_helper_ignores_an_operation_that_it_does_not_know(appkinetics_broker):
    ending = subprocess.run([*HELPER, "later"], input=SITE, env=environment(HELPER_ID), capture_output=True)
    assert (ending.returncode, ending.stdout, ending.stderr) == (0, b"", b"")


def test_sandboxed_agent_has_to_ask_once(appkinetics_broker, vault, tmp_path):
    def cli(*words, **variables):
        ending = subprocess.run(
            ["appkinetics", *words], env=os.environ | variables, capture_output=True, text=True, check=True
        )
        return ending.stdout

    (tmp_path / ".gitconfig").touch()
    # The package is not installed while it is being tested.
    places = [f"--allow=read={path}" for path in os.environ.get("PYTHONPATH", "").split(":") if path]
    cli("app", "add", EXAMPLE / "agent.json", "--allow=env=PYTHONPATH", "--allow=env=LD_LIBRARY_PATH", *places)
    run = ["appkinetics", "app", "run", "com.example.agent"]
    outside = os.environ | {"HOME": str(tmp_path)}
    with subprocess.Popen(run, env=outside, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as agent:
        assert agent.stdout.readline() == "I cannot see your .gitconfig.\n"
        assert "appkinetics unlock" in agent.stdout.readline()
        cli("unlock", APPKINETICS_ASKPASS="/bin/true")
        assert agent.stdout.read() == "I have put a new token in the vault.\n"
    assert cli(*run[1:]).endswith("My token is still in the vault.\n")
