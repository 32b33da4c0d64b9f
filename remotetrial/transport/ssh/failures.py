"""The ways in which a login fails, in the same words for both SSH transports."""

from __future__ import annotations

from collections.abc import Sequence

from ... import system
from ...errors import MachineError, UnreachableError
from .target import Target

LOGIN_PATIENCE = 120.0  # once the server has answered; as long as sshd itself waits by default


def name_not_found(target: Target, *, for_now: bool) -> MachineError:
    """`for_now`: the resolver is down, or knew the name before, as when a laptop is offline."""
    return (UnreachableError if for_now else MachineError)(
        f"the name {target.hostname} was not found. Check its spelling, the SSH config, and "
        "whether you need a VPN."
    )


def refused(target: Target) -> MachineError:
    return UnreachableError(
        f"the connection to {target.address} was refused. Check the port, and that sshd runs there."
    )


def login_timed_out(target: Target) -> MachineError:
    return UnreachableError(
        f"{target.address} answered, but the login did not end in {LOGIN_PATIENCE:g} s. It may "
        "wait for a touch of your hardware key, or for a push to your phone."
    )


def timed_out(target: Target) -> MachineError:
    return UnreachableError(
        f"the connection to {target.address} timed out after {target.deadline:g} s. Check that "
        "the machine is up, and whether you need a VPN or a ProxyJump."
    )


def no_route(target: Target, words: str) -> MachineError:
    return UnreachableError(f"cannot reach {target.address}: {words}. Check your network.")


def dropped(target: Target, words: str = "") -> MachineError:
    return UnreachableError(
        f"{target.address} closed the connection before the login ended. It may be busy "
        "(MaxStartups), block this address, or not be an SSH server."
        + (f" The last words were: {words}" if words else "")
    )


def proxy_ended(target: Target, words: str, *, missing: bool) -> MachineError:
    # Trying a refused login again could lock the account on the gateway.
    final = missing or "Permission denied" in words or "verification failed" in words
    return (MachineError if final else UnreachableError)(
        f"its ProxyCommand ended before the login ({words or 'it printed nothing'}). It cannot ask "
        f"for anything here, though a ProxyJump can. Check that this works: {target.proxy_command}"
    )


def no_sessions() -> MachineError:
    return MachineError(
        "logged in, but the server refuses to run commands (MaxSessions). If it is a gateway, "
        "name it in ProxyJump instead."
    )


def no_forwarding() -> MachineError:
    return MachineError(
        "its gateway does not forward connections there (AllowTcpForwarding). Use a ProxyCommand "
        "such as `ssh GATEWAY nc %h %p`, or run remotetrial on the gateway."
    )


def login_refused(target: Target, fix: str, notes: Sequence[str] = ()) -> MachineError:
    return MachineError(" ".join([f"the login was refused for user {target.user}.", *notes, fix]))


def way_to_log_in() -> str:
    """The `fix` for a login that our own client was refused."""
    install = (
        "install a key with ssh-copy-id"
        if system.HAS_SSH_COPY_ID
        else "add your public key to ~/.ssh/authorized_keys there"
    )
    return f"Check `user`, and give `key_file` or `password`, or {install}."


def way_to_log_in_with_ssh(target: Target) -> str:
    """The same for `transport: openssh`."""
    otherwise = (
        f"first log in with ControlMaster: ssh -fNM {target.alias}"
        if system.HAS_CONTROL_MASTER
        else "remove `transport`."
    )
    return (
        "Check `user` and `key_file`. ssh cannot ask for anything here, so add the key to "
        f"ssh-agent, or {otherwise}"
    )


def no_terminal_for(question: str) -> str:
    fix = (
        "Log in once with ControlMaster, and set `transport: openssh`."
        if system.HAS_CONTROL_MASTER
        else "Run this command in a terminal, and keep it in the foreground."
    )
    return f"the server asks {question!r}, and there is no terminal to answer on. {fix}"


def no_secrets_for_ssh() -> MachineError:
    ways = "ssh-agent or a ControlMaster login" if system.HAS_CONTROL_MASTER else "ssh-agent"
    return MachineError(
        f"`transport: openssh` cannot hand `password` or `passphrase` to ssh. Use {ways}, or "
        "remove `transport`."
    )


def too_many_keys(target: Target) -> MachineError:
    return login_refused(
        target,
        "Name the right key with `key_file`, or with IdentityFile and `IdentitiesOnly yes`.",
        ["The server stopped listening after too many tries (MaxAuthTries)."],
    )


def host_key_changed(target: Target, file: object) -> MachineError:
    forget = system.command_line(["ssh-keygen", "-R", target.known_as, "-f", str(file)])
    return MachineError(
        f"the host key of {target.known_as} has changed. The machine was reinstalled, or someone "
        f"is in between. Ask its owner, and if all is well run: {forget}"
    )


def host_key_unknown(target: Target) -> MachineError:
    return MachineError(
        f"the host key of {target.known_as} is not on record, and StrictHostKeyChecking is on. "
        f"Check the key and add it: ssh -o StrictHostKeyChecking=ask {target.alias}"
    )


def host_key_untrusted(target: Target, words: str) -> MachineError:
    return MachineError(
        f"the host key of {target.known_as} cannot be trusted: {words}. Ask the machine's owner."
    )
