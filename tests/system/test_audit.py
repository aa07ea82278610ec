import json

from headrace.events.codec import Codec
from headrace.kafka.records import record_of
from tests.support.deployment import records
from tests.support.journal import message


async def test_the_audit_passes_a_live_deployment_and_names_a_planted_violation(headrace):
    missing = await headrace.cli("audit")
    assert (missing.returncode, missing.stderr.count("\n")) == (1, 1)
    assert "don't exist yet" in missing.stderr

    await headrace.up()
    await headrace.ask("/large", "word " * 250_000)
    await headrace.ask("/erased", "Hello")
    (await headrace.http.delete("/streams/erased")).raise_for_status()
    await headrace.ask("/demo", "Hello")
    for command in (
        ("fork", "/demo"),
        ("export", "all.gz", "/demo"),
        ("erase", "/demo"),
        ("import", "all.gz"),
    ):
        assert (done := await headrace.cli(*command)).returncode == 0, done
    clean = await headrace.cli("audit")
    assert (clean.returncode, clean.stdout.splitlines()[-1]) == (0, "G1 to G6 hold."), clean

    async with headrace.log() as log:
        last = [r for r in await records(log, log.topics.journal) if r.key.startswith(b"/demo#1#")][-1]
        forged = message("/demo", "Forged").model_copy(update={"incarnation": 1, "offset": 99})
        key = b"/demo#1#99#" + last.key.rpartition(b"#")[2]
        await log.producer.write(log.topics.journal, last.partition, [record_of(Codec(), key, forged)])
    planted = await headrace.cli("audit", "--json")
    violations = json.loads(planted.stdout)["violations"]
    assert planted.returncode == 3
    assert (violations[0]["guarantee"], violations[0]["path"], violations[0]["offset"]) == ("G4", "/demo", 99)
