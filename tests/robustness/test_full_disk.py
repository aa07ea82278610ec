import errno
import json
import shutil
import subprocess
from itertools import count

import httpx
import pytest

from tests.fakes.model import FakeModel, Reply
from tests.support.deployment import Deployment, until

DISK_MEGABYTES = 48
LEFT_FREE_BYTES = 400_000
MAX_MESSAGES = 1000


@pytest.fixture
def small_home(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={DISK_MEGABYTES}m,mode=700", "tmpfs", home]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield home
    subprocess.run(["umount", "--lazy", home], check=True)


def fill(ballast):
    with pytest.raises(OSError, match=str(errno.ENOSPC)), ballast.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(2**16))
    with ballast.open("r+b") as file:
        file.truncate(ballast.stat().st_size - LEFT_FREE_BYTES)


async def is_accepted(headrace, number):
    body = {"type": "message.received", "payload": {"text": f"{number} {'x' * 5000}"}, "idempotency_key": "k"}
    try:
        status = (await headrace.http.post(f"/streams/full/{number}", json=body)).status_code
    except httpx.TransportError:
        return False
    assert status in (202, 503)
    return status == 202


async def test_g1_a_full_disk_refuses_input_and_loses_nothing(tmp_path, small_home):
    async with FakeModel(lambda _: Reply("Noted.")) as model, Deployment(tmp_path, model.env) as headrace:
        process = await headrace.up()
        fill(small_home / "ballast")
        for refused in count():
            assert refused < MAX_MESSAGES, "a full disk went on accepting input"
            if not await is_accepted(headrace, refused):
                break
        assert refused > 0
        assert await process.exit_status() == 1
        assert process.output.splitlines()[-1].startswith("headrace: "), process.output

        (small_home / "ballast").unlink()
        at_rest = await headrace.cli("audit", "--json")
        assert (at_rest.returncode, at_rest.stderr) == (0, "")
        assert json.loads(at_rest.stdout)["counts"]["inputs"] >= refused
        await headrace.up()
        assert await is_accepted(headrace, refused)
        for number in range(refused + 1):
            await headrace.wait_for(f"/full/{number}", "turn.completed")
            assert len(await headrace.events(f"/full/{number}", "message.received")) == 1

        async def audit_passes():
            return (await headrace.cli("audit", "--settled")).returncode == 0

        await until(audit_passes)
