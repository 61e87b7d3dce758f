"""The sandbox of a shell command, which sees the system's programs and its Workspace, and nothing else.

The sandbox starts empty and things are added to it, so a secret in a place we never thought of stays out.
"""

import shutil
from pathlib import Path

from ...errors import Refused
from ...values.text import clip
from .base import Workspace

SANDBOX_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "HOME": "/tmp", "LANG": "C.UTF-8"}

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf"),
)
_FOR_NETWORK = ("/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust")


def sandbox_command(workspace: Workspace) -> list[str]:
    """Return the bubblewrap command line that confines whatever follows it."""
    grant, folder, home = workspace.grant, workspace.resolve("."), Path.home().resolve()
    program = shutil.which("bwrap")
    if program is None:
        raise no_sandbox("bubblewrap is not installed")
    if folder == home:
        raise Refused("no-sandbox", "The Workspace is the home folder, which a shell may not see. Grant another.")
    command = [program, "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    if grant.network:
        command.append("--share-net")
    for shared in _SYSTEM + _FOR_NETWORK * grant.network:
        command += ["--ro-bind-try", shared, shared]
    command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]

    bind = "--bind" if grant.write else "--ro-bind"
    mounts = {folder: [bind, str(folder)]}
    private = [path for path in (home, workspace.profile and workspace.profile.resolve()) if path and path.is_dir()]
    for path in private:
        if path.is_relative_to(folder) or any(path.is_relative_to(system) for system in _SYSTEM):
            mounts[path] = ["--tmpfs"]
        # A mount point cannot be renamed. Otherwise a command could move the profile from under its next mask.
        for parent in path.parents:
            if folder in parent.parents and not any(folder in p.parents and parent.is_relative_to(p) for p in private):
                mounts[parent] = [bind, str(parent)]
    for path in sorted(mounts):
        command += [*mounts[path], str(path)]
    return [*command, "--chdir", str(folder), "--"]


def no_sandbox(cause: str) -> Refused:
    return Refused(
        "no-sandbox",
        f"The shell needs a sandbox, and there is none here ({clip(cause, 300)}). A Human can install bubblewrap "
        "and allow user namespaces, or grant the Workspace with unconfined_shell.",
    )
