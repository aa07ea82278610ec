import json
import subprocess
import sys

from headrace.logs import MAX_FILE_BYTES, OLDER_FILES_KEPT
from tests.fakes.model import Call, Fault, Reply, in_order

SECRET = 'a "quoted" sécret'


async def test_json_lines_name_the_path_and_offset_and_hold_no_secret(headrace, model):
    (headrace.folder / "noisy.py").write_text(
        "import logging, os\n"
        "def noisy() -> str:\n"
        "    'Logs.'\n"
        "    logging.getLogger('mine').warning('line one\\nwith %s', os.environ['MY_TOKEN'])\n"
        "    return 'ok'\n"
    )
    headrace.configure('[tools]\npython = ["noisy.py:noisy"]')
    model.script = in_order(Fault(500), Reply(calls=[Call("noisy")]), Reply("Done."))
    process = await headrace.up(
        HEADRACE_LOG_FORMAT=" JSON", HEADRACE_LOG_FILE="logs/all.log", MY_TOKEN=SECRET
    )
    await headrace.ask("/demo", "what-the-user-said")
    assert await process.stop() == 0

    text = (headrace.folder / "logs/all.log").read_text()
    lines = [json.loads(line) for line in text.splitlines()]
    about = {
        line["message"].split(":")[0]: (line["path"], line["offset"]) for line in lines if "path" in line
    }
    assert about["model.failed"] == ("/demo", 2)
    assert about["line one\nwith [redacted]"][0] == "/demo"
    assert "what-the-user-said" not in text


def test_a_log_file_is_bounded(tmp_path):
    program = (
        "import logging; from headrace.logs import start_logging; from headrace.settings import Settings;"
        "start_logging(Settings()); [logging.warning('x' * 100_000) for _ in range(500)]"
    )
    subprocess.run([sys.executable, "-c", program], env={"HEADRACE_LOG_FILE": tmp_path / "log"}, check=True)
    sizes = [file.stat().st_size for file in tmp_path.iterdir()]
    assert len(sizes) == OLDER_FILES_KEPT + 1
    assert max(sizes) <= MAX_FILE_BYTES
