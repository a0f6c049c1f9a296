"""A one-node Slurm of the tests' own: on loopback, with all its files in one folder.

$UNFUSE_SLURM names a folder of unpacked Debian packages. Without it, installed ones are used.
"""

import getpass
import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

LOOPBACK = re.compile("[0-9A-F]{6}7F")  # as /proc/net writes 127.x.x.x

CONFIGURATION = """\
ClusterName=unfuse
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
PluginDir={plugins}
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=4
PartitionName=all Nodes=node Default=YES
"""


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def listening_addresses(pid):
    """The local addresses of a process's listening TCP sockets and of its UDP ones."""
    links = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            links.add(os.readlink(descriptor))
    return {
        row[1].split(":")[0]
        for table in Path("/proc/net").glob("[tu][cd]p*")
        for row in map(str.split, table.read_text().splitlines()[1:])
        if row[3] in ("0A", "07") and f"socket:[{row[9]}]" in links
    }


class PrivateSlurm:
    def __init__(self, folder):
        self.folder = folder
        self.daemons = {}
        root = Path(os.environ.get("UNFUSE_SLURM", "/"))
        self.plugins = [*root.glob("usr/lib/*/slurm-wlm"), *Path("/usr/lib").glob("*/slurm-wlm")]
        self.search_path = f"{root}/usr/sbin:{root}/usr/bin:/usr/sbin:/usr/bin"
        libraries = [*self.plugins[:1], *root.glob("usr/lib/*-linux-*")]
        # On a real cluster, inherited variables would steer the clients.
        inherited = ("SLURM", "SBATCH", "SCANCEL", "SQUEUE", "SINFO")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(inherited)} | {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
        }

    def program(self, name):
        # Debian's plain names are links that only installing the package makes.
        for candidate in (f"{name}-wlm", name):
            if path := shutil.which(candidate, path=self.search_path):
                return path
        raise AssertionError(f"{name} is missing; ./dev test --long provides it")

    def __call__(self, name, *args, env=None, cwd=None):
        result = subprocess.run(
            [self.program(name), *map(str, args)],
            env=self.env | (env or {}),
            cwd=cwd,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert result.returncode == 0, result.stderr + self.logs()
        return result.stdout.strip()

    def logs(self):
        return "".join(f"\n{log.name}:\n{log.read_text()}" for log in self.folder.glob("*.log"))

    def wait_until(self, condition):
        deadline = time.monotonic() + 240
        while not condition():
            assert all(daemon.poll() is None for daemon in self.daemons.values()), self.logs()
            assert time.monotonic() < deadline, self.logs()
            time.sleep(0.5)

    def start_daemon(self, name, *args):
        with (self.folder / f"{name}.log").open("w") as log:
            self.daemons[name] = subprocess.Popen(
                [self.program(name), *args], env=self.env, cwd=self.folder, stdout=log, stderr=log
            )

    def configure(self):
        assert self.plugins, "Slurm is missing; ./dev test --long provides it"
        host = socket.gethostname().split(".")[0]
        # The daemons bind to the address of the host's name, whatever NodeAddr says.
        address = socket.gethostbyname(socket.gethostname())
        assert address.startswith("127."), f"Slurm would listen on {address}, the address of {host}"
        controller_port, node_port = free_ports(2)
        (self.folder / "slurm.conf").write_text(
            CONFIGURATION.format(
                host=host,
                controller_port=controller_port,
                node_port=node_port,
                user=getpass.getuser(),
                folder=self.folder,
                plugins=self.plugins[0],
            )
        )
        for name in ("state", "spool"):
            (self.folder / name).mkdir()

    def start(self):
        self.configure()
        self("mungekey", "--create", f"--keyfile={self.folder}/munge.key")
        files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={self.folder}/munge.{end}" for option, end in files.items()]
        self.start_daemon("munged", "--foreground", *options)
        self.wait_until((self.folder / "munge.socket").exists)
        self.start_daemon("slurmctld", "-D")
        self.start_daemon("slurmd", "-D", "-N", "node", "-d", self.program("slurmstepd"))
        for name in ("slurmctld", "slurmd"):
            pid = self.daemons[name].pid
            self.wait_until(lambda pid=pid: listening_addresses(pid))
            assert all(map(LOOPBACK.fullmatch, listening_addresses(pid))), name
        assert not listening_addresses(self.daemons["munged"].pid)
        self.wait_until(lambda: self("sinfo", "--noheader", "--format=%T") == "idle")

    def cancel_all(self):
        self("scancel", "--partition=all")
        self.wait_until(lambda: not self("squeue", "--noheader"))

    def stop(self):
        for daemon in reversed(self.daemons.values()):
            daemon.terminate()
            try:
                daemon.wait(30)
            except subprocess.TimeoutExpired:
                daemon.kill()
                daemon.wait()
