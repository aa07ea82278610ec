"""Rewrite the embedded broker's list of jars. Needs Maven.

python scripts/pin_kafka_jars.py 4.4.0
"""

import argparse
import hashlib
import json
import subprocess
import tempfile
from pathlib import Path

PINS = Path(__file__).parent.parent / "src/headrace/broker/jars.json"

# slf4j-jdk14 sends Kafka's log to java.util.logging, which rotates files without another library.
POM = """\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>headrace</groupId><artifactId>broker</artifactId><version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{version}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-jdk14</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


def resolve(kafka_version: str) -> list[str]:
    """Maven's lines of `group:artifact:jar:version:scope:file`. jgo's own resolver misses some jars."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pom.xml").write_text(POM.format(version=kafka_version))
        options = ["-DincludeScope=runtime", "-DoutputAbsoluteArtifactFilename", "-DoutputFile=list.txt"]
        maven = ["mvn", "--batch-mode", "--quiet", "--strict-checksums"]
        subprocess.run([*maven, "dependency:list", *options], cwd=folder, check=True)
        lines = Path(folder, "list.txt").read_text().splitlines()
    return sorted(line.split(" -- ")[0].strip() for line in lines if ":jar:" in line)


def pin(line: str) -> dict[str, str | int]:
    group, artifact, _, version, _, file = line.split(":", 5)
    content = Path(file).read_bytes()
    return {
        "coordinates": f"{group}:{artifact}:{version}",
        "size_bytes": len(content),
        "sha256": hashlib.sha256(content).hexdigest(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Pin the jars of one Apache Kafka release.")
    parser.add_argument("kafka_version")
    pins = [pin(line) for line in resolve(parser.parse_args().kafka_version)]
    PINS.write_text(json.dumps(pins, indent=2) + "\n")
    print(f"Pinned {len(pins)} jars in {PINS}")
