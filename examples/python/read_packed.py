"""Prints the samples of a MessagePack topic as JSON, with no IDL and no Opscast code.

It follows docs/wire.md. The defaults are those of FooPacked in ops_config.xml.
"""

import argparse
import io
import itertools
import json
import socket
import struct
import sys
import zlib

import msgpack

HEADER = struct.Struct("<6sii")  # magic, number of segments, index
MAGIC = b"opsm\x01\x00"


def join(group, port, interface):
    sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.bind(("", port))
    membership = socket.inet_aton(group) + socket.inet_aton(interface)
    sock.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
    return sock


def messages(sock):
    """Joins segments, separately for each source."""
    partial = {}
    while True:
        datagram, source = sock.recvfrom(65536)
        if len(datagram) <= HEADER.size or not datagram.startswith(MAGIC):
            continue
        _, count, index = HEADER.unpack_from(datagram)
        pieces = partial.pop(source, [])
        if index == 0:
            pieces = []
        if index == len(pieces):
            pieces.append(datagram[HEADER.size:])
            if len(pieces) == count:
                yield b"".join(pieces)
            else:
                partial[source] = pieces


def unpack(message):
    """Does what msgpack.unpackb would, and checks the crc of the last member."""
    unpacker, members, start = msgpack.Unpacker(io.BytesIO(message)), {}, 0
    for _ in range(unpacker.read_map_header()):
        name = unpacker.unpack()
        start = unpacker.tell()
        members[name] = unpacker.unpack()
    if "crc" in members and members.pop("crc") != zlib.crc32(message[start:]):
        raise ValueError("its segments do not belong together")
    return members


def samples(sock, topic):
    for message in messages(sock):
        try:
            sample = unpack(message)
        except (ValueError, TypeError, msgpack.UnpackException) as error:
            print("dropped a message:", error, file=sys.stderr)
            continue
        if sample.get("topic") == topic:
            yield sample


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--topic", default="FooPacked")
    parser.add_argument("--group", default="234.5.6.8")
    parser.add_argument("--port", type=int, default=7002)
    parser.add_argument("--interface", default="127.0.0.1")
    parser.add_argument("--count", type=int, help="stop after this many samples")
    args = parser.parse_args()

    sock = join(args.group, args.port, args.interface)
    print("ready", file=sys.stderr, flush=True)
    for sample in itertools.islice(samples(sock, args.topic), args.count):
        print(json.dumps(sample, default=list), flush=True)


if __name__ == "__main__":
    main()
