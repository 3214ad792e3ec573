"""A private DHT of libtorrent nodes at 127.0.1.1:6881 and up. Run it in a network namespace.

Its arguments are the number of nodes and a scratch folder.
Each line of input, "NODE HASH", has that node join that torrent's swarm and announce itself.
"""
import sys
import time

import libtorrent as lt

NODES = int(sys.argv[1])
OFF = """enable_lsd enable_upnp enable_natpmp dht_restrict_routing_ips dht_restrict_search_ips dht_ignore_dark_internet
dht_enforce_node_id dht_prefer_verified_node_ids enable_outgoing_tcp enable_outgoing_utp""".split()


def address(node):
    return f"127.0.1.{node + 1}", 6881


def start(node):
    return lt.session({
        "dht_bootstrap_nodes": "",
        "listen_interfaces": "%s:%d" % address(node),
        "dht_block_ratelimit": 1_000_000,
        "dht_upload_rate_limit": 100_000_000,
        **dict.fromkeys(OFF, False),
    })


sessions = [start(node) for node in range(NODES)]
while not all(session.is_dht_running() for session in sessions):
    time.sleep(0.02)
for node, session in enumerate(sessions):
    for step in (1, 2, 3, 5, 8, 13, 21, 34):
        session.add_dht_node(address((node + step) % NODES))
time.sleep(0.3)
print("ready: libtorrent", lt.__version__, file=sys.stderr, flush=True)

for line in sys.stdin:
    node, info_hash = line.split()
    torrent = lt.parse_magnet_uri("magnet:?xt=urn:btih:" + info_hash)
    torrent.save_path = sys.argv[2]
    torrent.flags &= ~(lt.torrent_flags.paused | lt.torrent_flags.auto_managed)
    sessions[int(node)].add_torrent(torrent).force_dht_announce()
