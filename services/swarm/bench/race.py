"""Times one seed giving a file to eight processes, with opsswarm and with libtorrent.

    unshare -n /usr/bin/python3 race.py OPSSWARM [CONTENDER...]

A contender is "opsswarm", or libtorrent as VERSION/PIECE_KIB/SETTINGS, such as
v1/4096/fast. Hashing at the seed is not timed. Nor, for libtorrent, is starting
Python, adding the torrent or asking a tracker. For opsswarm all of the nodes'
work is, from starting their processes.
"""

import argparse
import filecmp
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time

import libtorrent as lt

NODES = 8
PORT = 6881


def address(peer):
    return f"127.0.0.{peer + 2}"


def run_peer(torrent, folder, peer, tuning):
    """Is one libtorrent process, driven through its standard streams. Peer 0 seeds."""
    settings = lt.high_performance_seed() if tuning == "fast" else {}
    settings.update(
        listen_interfaces=f"{address(peer)}:{PORT}",
        outgoing_interfaces=address(peer),
        enable_dht=False,
        enable_lsd=False,
        enable_upnp=False,
        enable_natpmp=False,
        enable_incoming_utp=False,
        enable_outgoing_utp=False,
        in_enc_policy=int(lt.enc_policy.disabled),
        out_enc_policy=int(lt.enc_policy.disabled),
        allow_multiple_connections_per_ip=True,
        unchoke_slots_limit=-1,
        alert_mask=lt.alert.category_t.status_notification,
    )
    session = lt.session(settings)
    params = lt.add_torrent_params()
    params.ti, params.save_path = lt.torrent_info(torrent), folder
    params.flags &= ~(lt.torrent_flags.paused | lt.torrent_flags.auto_managed)
    handle = session.add_torrent(params)

    def reach(*states):
        while handle.status().state not in states:
            session.wait_for_alert(1000)
            session.pop_alerts()

    whole = lt.torrent_status.finished, lt.torrent_status.seeding
    reach(*(whole if peer == 0 else [lt.torrent_status.downloading]))
    print("ready", flush=True)
    sys.stdin.readline()
    for other in range(peer):
        handle.connect_peer((address(other), PORT))
    reach(*whole)
    print("complete", flush=True)
    sys.stdin.readline()


class Processes(list):
    """Child processes that end with the block."""

    def start(self, *command, cwd=None):
        pipe = subprocess.PIPE
        self.append(subprocess.Popen(command, cwd=cwd, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True, bufsize=1))
        return self[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self:
            process.kill()
            process.wait()


def expect(process, start):
    """Returns the first line that starts so."""
    seen = []
    for line in process.stdout:
        if line.startswith(start):
            return line
        seen.append(line)
    raise RuntimeError(f"{process.args} ended: {''.join(seen)}")


def peak_megabytes(process):
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6


def cpu_seconds(processes):
    ticks = 0
    for process in processes:
        with open(f"/proc/{process.pid}/stat") as stat:
            ticks += sum(map(int, stat.read().rpartition(")")[2].split()[11:13]))
    return ticks / os.sysconf("SC_CLK_TCK")


def race_libtorrent(contender, original, folders):
    version, piece, tuning = contender.split("/")
    files = lt.file_storage()
    lt.add_files(files, original)
    creator = lt.create_torrent(files, int(piece) << 10, getattr(lt.create_torrent, version + "_only"))
    lt.set_piece_hashes(creator, os.path.dirname(original))
    torrent = os.path.join(folders[0], "torrent")
    with open(torrent, "wb") as out:
        out.write(lt.bencode(creator.generate()))
    with Processes() as peers:
        for peer, folder in enumerate([os.path.dirname(original), *folders]):
            peers.start(sys.executable, __file__, "--peer", torrent, folder, str(peer), tuning)
        for peer in peers:
            expect(peer, "ready")
        cpu_before, started = cpu_seconds(peers), time.monotonic()
        for peer in peers:
            print("go", file=peer.stdin)
        for peer in peers:
            expect(peer, "complete")
        return time.monotonic() - started, f"; {cpu_seconds(peers) - cpu_before:.2f} s of CPU"


def race_opsswarm(program, original, folders):
    with Processes() as running:
        expect(running.start(program, "tracker", cwd=folders[0]), "ready")
        origin = running.start(program, "serve", original, cwd=folders[0])
        file_id = origin.stdout.readline().split()[0]
        expect(origin, "ready")
        cpu_before, started = cpu_seconds(running), time.monotonic()
        nodes = [running.start(program, "get", file_id, "-o", "file", "--seed", cwd=folder) for folder in folders]
        for node in nodes:
            expect(node, "complete")
        seconds, cpu = time.monotonic() - started, cpu_seconds(running) - cpu_before
        origin.terminate()
        copies = int(expect(origin, "sent").split()[1]) / os.path.getsize(original)
        memory = max(map(peak_megabytes, nodes))
        return seconds, f"; {cpu:.2f} s of CPU; the origin sent {copies:.2f} copies; a node took at most {memory:.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=os.path.abspath)
    parser.add_argument("contenders", nargs="*", default=["opsswarm", "v1/4096/fast"])
    parser.add_argument("--mib", type=int, default=256)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--dir", default="/dev/shm", help="in memory, since only opsswarm waits for the disk")
    args = parser.parse_args()
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        parser.error("run this in a network namespace of its own: unshare -n")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)

    times = {contender: [] for contender in args.contenders}
    with tempfile.TemporaryDirectory(dir=args.dir) as top:
        original = os.path.join(top, "file")
        with open(original, "wb") as out:
            for _ in range(args.mib):
                out.write(os.urandom(1 << 20))
        with tempfile.TemporaryFile(dir=top) as warm:  # a virtual machine is slow to touch memory for the first time
            os.posix_fallocate(warm.fileno(), 0, (NODES + 2) * args.mib << 20)
        for contender in args.contenders * args.runs:
            with tempfile.TemporaryDirectory(dir=top) as run:
                folders = [tempfile.mkdtemp(dir=run) for _ in range(NODES)]
                if contender == "opsswarm":
                    seconds, note = race_opsswarm(args.program, original, folders)
                else:
                    seconds, note = race_libtorrent(contender, original, folders)
                if not all(filecmp.cmp(original, os.path.join(folder, "file"), shallow=False) for folder in folders):
                    sys.exit(f"{contender}: a copy differs")
            times[contender].append(seconds)
            print(f"{contender}: {seconds:.2f} s{note}", flush=True)
    for contender, seconds in times.items():
        print(f"median of {contender}: {statistics.median(seconds):.2f} s")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        run_peer(sys.argv[2], sys.argv[3], int(sys.argv[4]), sys.argv[5])
    else:
        main()
