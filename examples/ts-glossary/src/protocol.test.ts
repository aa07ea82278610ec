import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import kafkajs, { type PartitionMetadata } from "kafkajs";
import { Fence, Schemas } from "./protocol.js";

const root = new URL("../../../", import.meta.url);
const vectors = JSON.parse(readFileSync(new URL("docs/protocol-vectors.json", root), "utf8"));

test("partitioning", () => {
  const partitioner = kafkajs.Partitioners.DefaultPartitioner();
  for (const { path, partitions, gives } of vectors.partitioning) {
    const partitionMetadata = Array.from({ length: partitions }, (_, partitionId) => ({ partitionId }) as PartitionMetadata);
    assert.equal(partitioner({ topic: "", partitionMetadata, message: { key: path, value: null } }), gives, path);
  }
});

test("framing", () => {
  const schemas = new Schemas(fileURLToPath(new URL("schemas", root)));
  for (const { fingerprint, value, event } of vectors.framing) {
    const decoded = schemas.decode(fingerprint, Buffer.from(value, "hex"));
    assert.deepEqual(JSON.parse(JSON.stringify(decoded)), event);
  }
});

test("fencing", () => {
  for (const { name, lease, records } of vectors.fencing) {
    const fence = new Fence(lease);
    for (const record of records) {
      assert.equal(fence.admits(record.offset, record.key, record.lease, !!record.tombstone), record.counts, name);
    }
  }
});
