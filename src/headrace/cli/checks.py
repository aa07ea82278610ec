"""The doctor's checks of what all services share. None creates a topic or sends a chat message."""

import shutil
import tempfile
from collections.abc import AsyncIterator
from importlib.metadata import entry_points

import httpx

from headrace.channels import Channel, Channels, PermanentError, TransientError
from headrace.cli.api import detail_of
from headrace.cli.cluster import find_cluster
from headrace.config import Config
from headrace.diagnosis import Finding, Patient, attempt
from headrace.errors import HeadraceError, Unavailable
from headrace.kafka.topics import TopicsMissing, existing_topics, probe
from headrace.settings import Cluster, Settings, load

MIN_FREE_BYTES = 2**30
HTTP_TIMEOUT_SECONDS = 20

_FIX_SETTING = "Correct it in the environment, .env or headrace.toml."
_START = "Start it with `headrace up`, or keep it running with `headrace service install`."


async def examine(may_call_models: bool) -> AsyncIterator[Finding]:
    try:
        settings, cluster = load(Settings), load(Cluster)
        config = Config.read(settings.config)
    except HeadraceError as error:
        yield Finding("settings", "failed", str(error), _FIX_SETTING)
        return
    yield Finding("settings", "ok", str(config.file) if config.tables else "defaults; no headrace.toml")
    data = await attempt("data", _data(settings), "Set HEADRACE_HOME to a folder that you can write to.")
    yield data
    if data.status == "failed":
        return
    fix = "Check that the cluster is up, and reachable from here." if cluster.brokers else _START
    broker = await attempt("broker", _broker(is_embedded=not cluster.brokers), fix)
    yield broker
    if broker.status == "ok":
        fix = "Change a setting with `rpk topic alter-config TOPIC --set KEY=VALUE`, or check the ACLs."
        yield await attempt("topics", _topics(), fix)
    if cluster.schema_registry:
        fix = "Check HEADRACE_SCHEMA_REGISTRY, or unset it to use the bundled schemas."
        yield await attempt("registry", _registry(str(cluster.schema_registry)), fix)
    yield await attempt("server", _server(settings), _START)
    for examination in (*(entry.load() for entry in entry_points(group="headrace.checks")), _channels):
        try:
            async for finding in examination(Patient(settings, config, may_call_models)):
                yield finding
        except HeadraceError as error:
            yield Finding("settings", "failed", str(error), _FIX_SETTING)


async def _data(settings: Settings) -> Finding:
    tempfile.TemporaryFile(dir=settings.folder()).close()
    free = shutil.disk_usage(settings.home).free
    detail = f"{settings.home}, {free / 2**30:.1f} GiB free"
    if free < MIN_FREE_BYTES:
        return Finding("data", "warning", detail, "Free some space: a full disk stops the broker.")
    return Finding("data", "ok", detail)


async def _broker(*, is_embedded: bool) -> Finding:
    cluster = find_cluster()
    where = ", ".join(cluster.brokers)
    try:
        await probe(cluster)
    except Unavailable:
        if is_embedded:
            raise Unavailable(f"the embedded broker is not running at {where}") from None
        raise
    return Finding("broker", "ok", f"{where} (embedded)" if is_embedded else where)


async def _topics() -> Finding:
    try:
        topics = await existing_topics(find_cluster(), verify=True)
    except TopicsMissing as error:
        return Finding("topics", "warning", str(error), "Any service creates them when it starts.")
    return Finding("topics", "ok", f"{topics.partitions} partitions, and no setting that loses events")


async def _registry(url: str) -> Finding:
    async with httpx.AsyncClient(base_url=url, timeout=HTTP_TIMEOUT_SECONDS) as client:
        where = f"{client.base_url.host}:{client.base_url.port or client.base_url.scheme}"
        try:
            response = await client.get("subjects")
        except httpx.TransportError as error:
            raise Unavailable(f"can't reach {where}: {error or type(error).__name__}") from None
    if not response.is_success:
        raise HeadraceError(f"{where} answered {response.status_code}")
    return Finding("registry", "ok", where)


async def _server(settings: Settings) -> Finding:
    async with httpx.AsyncClient(**settings.client_options(), timeout=HTTP_TIMEOUT_SECONDS) as client:
        try:
            ready = await client.get("/readyz")
            # Listing asks the owner of every partition.
            answer = await client.get("/streams", params={"limit": 1}) if ready.is_success else ready
        except httpx.TransportError:
            if settings.health_port and not settings.server_url:
                return await _service_without_ingest(settings)
            raise Unavailable(f"nothing answers at {settings.url}") from None
    if answer.is_success:
        return Finding("server", "ok", f"{settings.url} is ready, and every partition has an agent")
    fix = {
        401: "Use the same HEADRACE_TOKEN, or HEADRACE_HOME, as the server.",
        503: "Wait a moment; if it lasts, check that an agent service runs, and read its log.",
    }.get(answer.status_code, "Another program may have the port; set HEADRACE_PORT or HEADRACE_SERVER_URL.")
    return Finding("server", "failed", detail_of(answer), fix)


async def _service_without_ingest(settings: Settings) -> Finding:
    """As in an agent's container."""
    url = settings.model_copy(update={"port": settings.health_port}).url
    async with httpx.AsyncClient(timeout=HTTP_TIMEOUT_SECONDS, trust_env=False) as client:
        try:
            ready = await client.get(f"{url}/readyz")
        except httpx.TransportError:
            raise Unavailable(f"nothing answers at {settings.url} or {url}") from None
    if not ready.is_success:
        return Finding(
            "server", "failed", detail_of(ready), "Wait a moment; if it lasts, read the service's log."
        )
    return Finding("server", "ok", f"the service at {url} is ready; ingest is not here, and was not checked")


async def _channels(patient: Patient) -> AsyncIterator[Finding]:
    async with Channels(patient.config) as channels:
        for channel in channels:
            fix = f"Check the HEADRACE_{channel.name.upper()}_* settings, and that the platform is reachable."
            yield await attempt(channel.name, _channel(channel), fix)
        if not list(channels):
            yield Finding("channels", "ok", "none; HEADRACE_TELEGRAM_TOKEN or HEADRACE_SLACK_TOKEN adds one")


async def _channel(channel: Channel) -> Finding:
    try:
        return Finding(channel.name, "ok", await channel.diagnose())
    except (PermanentError, TransientError) as error:
        raise HeadraceError(str(error)) from None
