#!/bin/sh
# Installs the outside programs that tests/deploy uses, where they are missing and can be had:
# from Debian's packages (as root), from conda-forge (with micromamba) and from Maven Central (with mvn).
set -eu
cd "$(dirname "$0")/.."
mkdir -p .tools
PATH=$PWD/.tools/conda/bin:$PATH

has() { command -v "$1" > /dev/null; }
# Takes pairs of a program and its package.
lacking() {
    while [ $# -gt 0 ]; do
        has "$1" || echo "$2"
        shift 2
    done
}

packages=$(lacking kcat kcat systemd-analyze systemd)
if [ -n "$packages" ] && has apt-get && [ "$(id -u)" = 0 ]; then
    apt-get update -qq
    # shellcheck disable=SC2086
    apt-get install -y -qq --no-install-recommends $packages
fi

if [ -n "$(lacking docker-compose docker-compose kubectl kubernetes-client actionlint actionlint)" ] && has micromamba; then
    micromamba create -y -q -p "$PWD/.tools/conda" -c conda-forge docker-compose kubernetes-client actionlint
fi

# Apicurio Registry: a real schema registry with Confluent's API, which needs no container.
version=2.3.1.Final
sha256=be3a1b4358cf0e4a1b11a8a4dca04ea9c25f575fb70a9fc93d3f2df0f8fbbfd8
if [ ! -d .tools/apicurio ] && has mvn; then
    rm -rf .tools/apicurio.new
    mkdir .tools/apicurio.new
    cd .tools/apicurio.new
    mvn -q -B dependency:copy -Dartifact=io.apicurio:apicurio-registry-app:$version:tar.gz:all -DoutputDirectory=.
    echo "$sha256  apicurio-registry-app-$version-all.tar.gz" | sha256sum -c --quiet
    tar xzf ./*.tar.gz
    rm ./*.tar.gz
    cd ..
    mv apicurio.new apicurio
fi
