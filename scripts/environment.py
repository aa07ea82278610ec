"""Keeps .venv and the lock files in requirements/. It runs before anything is installed.

usage: environment.py install run|dev
       environment.py lock [options for `uv pip compile`]
"""

import ast
import fcntl
import hashlib
import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin/python"
UV = VENV / "bin/uv"
OLDEST_PYTHON = "3.11"

# Each lock file's sources. `dev` holds all of `embeddings`, and that all of `run`, at the same versions.
LOCKS = {
    "installer": ["--group=installer"],
    "run": ["pyproject.toml", "--group=build"],
    "dev": ["pyproject.toml", "--group=build", "--group=dev", "--constraints=requirements/run.txt"],
    "embeddings": [
        "pyproject.toml",
        "--group=build",
        "--extra=embeddings",
        "--constraints=requirements/dev.txt",
    ],
}

# uv reads none of pip's configuration, so the part that decides whether a download works is passed on.
UV_VARIABLES_BY_PIP_OPTION = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_INDEX",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "HTTPS_PROXY",
}


def install(name: str) -> None:
    if name == "run" and (is_installed("embeddings") or wants_embeddings()):
        name = "embeddings"
    if is_installed(name) or is_installed("dev"):
        return
    print(f"Installing Headrace into {VENV.name}", file=sys.stderr)
    for old in VENV.glob("installed-*"):
        old.unlink()
    install_uv()
    uv("install", "--require-hashes", f"--requirements=requirements/{name}.txt")
    # With no index, a dependency that the lock file lacks is an error instead of an unpinned download.
    itself = ("--no-index", "--no-build-isolation", "--reinstall-package=headrace", "--editable=.")
    uv("install", *itself, hint="If pyproject.toml has changed, run `make lock`.")
    (VENV / f"installed-{name}").write_text(fingerprint(name))


def wants_embeddings() -> bool:
    dotenv = ROOT / ".env"
    text = dotenv.read_text(encoding="utf-8-sig", errors="replace") if dotenv.is_file() else ""
    lines = re.findall(r"^[ \t]*(?:export )?(HEADRACE_KNOWLEDGE\w*)[ \t]*=[ \t'\"]*([^\s'\"#]*)", text, re.M)
    settings = {**dict(lines), **os.environ}
    return bool(settings.get("HEADRACE_KNOWLEDGE")) and settings.get("HEADRACE_KNOWLEDGE_MODEL") != "none"


def lock(options: list[str]) -> None:
    if not UV.exists():
        install_uv()
    for name, sources in LOCKS.items():
        form = ("--universal", f"--python-version={OLDEST_PYTHON}", "--generate-hashes", "--no-header")
        uv("compile", *sources, *form, "--no-annotate", f"--output-file=requirements/{name}.txt", *options)


def is_installed(name: str) -> bool:
    stamp = VENV / f"installed-{name}"
    return PYTHON.exists() and stamp.exists() and stamp.read_text() == fingerprint(name)


def fingerprint(name: str) -> str:
    """Changes with what should be installed, and when the checkout is moved."""
    files = ("pyproject.toml", "requirements/installer.txt", f"requirements/{name}.txt")
    return hashlib.sha256(bytes(ROOT) + b"".join((ROOT / file).read_bytes() for file in files)).hexdigest()


def install_uv() -> None:
    if not (PYTHON.exists() and any(VENV.glob("lib/*/site-packages/pip"))):
        hint = "On Debian and Ubuntu, install the python3-venv package."
        run(sys.executable, "-m", "venv", "--clear", VENV, hint=hint)
    quietly = ("--quiet", "--disable-pip-version-check")
    run(PYTHON, "-m", "pip", "install", *quietly, "--require-hashes", "-r", "requirements/installer.txt")


def uv(*arguments: str, hint: str = "") -> None:
    environment = {"UV_SYSTEM_CERTS": "true", **pip_configuration(), **os.environ}
    run(UV, "pip", *arguments, "--quiet", f"--python={PYTHON}", hint=hint, environment=environment)


@cache
def pip_configuration() -> dict[str, str]:
    listing = subprocess.run([PYTHON, "-m", "pip", "config", "list"], capture_output=True, text=True).stdout
    options = dict(line.split("=", 1) for line in listing.splitlines() if "=" in line)
    return {
        variable: " ".join(value.split()) if "\n" in value else value
        for section in ("global", "install", ":env:")  # as in pip, the later one wins
        for option, variable in UV_VARIABLES_BY_PIP_OPTION.items()
        if (value := ast.literal_eval(options.get(f"{section}.{option}", "''")))
    }


def run(*command: str | Path, hint: str = "", environment: dict[str, str] | None = None) -> None:
    if subprocess.run(command, cwd=ROOT, env=environment).returncode:
        sys.exit(f"Set-up failed; the cause is above. {hint}".rstrip())


if __name__ == "__main__":
    with Path(__file__).open() as this_file:
        # Two terminals may run make at once.
        fcntl.flock(this_file, fcntl.LOCK_EX)
        match sys.argv[1:]:
            case ["install", "run" | "dev" as name]:
                install(name)
            case ["lock", *options]:
                lock(options)
            case _:
                sys.exit(__doc__)
