"""The broker's two ports: picked once, and kept for as long as they are free."""

import random
import socket
from pathlib import Path
from typing import NamedTuple

from headrace.errors import HeadraceError
from headrace.files import write_private

LOOPBACK = "127.0.0.1"
# Below the ranges from which Linux and macOS give ports to outgoing connections.
CANDIDATES = range(20_000, 32_000)
MAX_CANDIDATES_TRIED = 200


class Ports(NamedTuple):
    client: int
    controller: int


def stored_ports(file: Path) -> Ports | None:
    try:
        client, controller = map(int, file.read_text().split())
    except (FileNotFoundError, ValueError):
        return None
    return Ports(client, controller)


def choose_ports(file: Path) -> Ports:
    stored = stored_ports(file)
    client, controller = stored or (0, 0)
    if not _is_free(client):
        client = free_port(avoid=controller)
    if controller == client or not _is_free(controller):
        controller = free_port(avoid=client)
    ports = Ports(client, controller)
    if ports != stored:
        write_private(file, f"{ports.client} {ports.controller}\n")
    return ports


def free_port(avoid: int | None = None) -> int:
    # The system's generator, because a seeded one would give every process the same ports.
    for port in random.SystemRandom().sample(CANDIDATES, MAX_CANDIDATES_TRIED):
        if port != avoid and _is_free(port):
            return port
    raise HeadraceError(f"The embedded broker found no free port on {LOOPBACK}")


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        # Kafka binds this way too, so the last run's closing connections don't count as use.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except (OSError, OverflowError):
            return False
    return port > 0
