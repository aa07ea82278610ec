"""What can be checked without starting Java."""

import socket
from pathlib import Path

import pytest

from headrace.broker import broker_environment, embedded_broker
from headrace.broker.ports import LOOPBACK, choose_ports
from headrace.broker.properties import render
from headrace.errors import HeadraceError
from headrace.settings import Settings


def test_ports_are_kept_while_they_are_free(tmp_path: Path) -> None:
    first = choose_ports(tmp_path / "ports")
    assert choose_ports(tmp_path / "ports") == first
    with socket.create_server((LOOPBACK, first.client)):
        second = choose_ports(tmp_path / "ports")
    assert second.client != first.client
    assert second.controller == first.controller
    assert choose_ports(tmp_path / "ports") == second


@pytest.mark.parametrize("text", ["", "ports", "0 0", "-1 70000"])
def test_a_damaged_ports_file_is_replaced(tmp_path: Path, text: str) -> None:
    (tmp_path / "ports").write_text(text)
    ports = choose_ports(tmp_path / "ports")
    assert ports.client != ports.controller
    assert all(1024 < port < 65536 for port in ports)


def test_property_values_survive_javas_file_format() -> None:
    assert render({"key": "a\\b\né😀"}) == "key=a\\u005cb\\u000a\\u00e9\\ud83d\\ude00\n"


def test_a_home_without_a_broker_has_no_environment(tmp_path: Path) -> None:
    with pytest.raises(HeadraceError, match="No embedded broker has run in"):
        broker_environment(Settings(home=tmp_path / "home"))
    assert not (tmp_path / "home").exists()


def test_the_users_choices_win_over_the_embedded_defaults(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    settings = Settings(home=tmp_path)
    choose_ports(settings.folder("broker") / "ports")
    names = ("HEADRACE_PARTITIONS", "HEADRACE_SESSION_TIMEOUT_SECONDS")
    for name in names:
        monkeypatch.delenv(name, raising=False)
    assert [broker_environment(settings)[name] for name in names] == ["4", "3"]
    for name in names:
        monkeypatch.setenv(name, "10")
    assert [broker_environment(settings)[name] for name in names] == ["10", "10"]


async def test_a_home_that_cannot_be_made_is_reported_in_one_line(tmp_path: Path) -> None:
    (tmp_path / "file").touch()
    with pytest.raises(HeadraceError, match="can't start"):
        async with embedded_broker(Settings(home=tmp_path / "file" / "home")):
            pass
