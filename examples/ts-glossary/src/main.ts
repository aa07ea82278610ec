// A contributor: when a message uses a word from the glossary, the model gets its definition.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import kafkajs, { type KafkaMessage } from "kafkajs";
import { type Event, Fence, Schemas } from "./protocol.js";

const NAME = "glossary";
const ANNOUNCE_INTERVAL_MS = 1000;

const env = process.env;
if (!env.HEADRACE_BROKERS) {
  console.error('HEADRACE_BROKERS is not set; run: eval "$(headrace env --processor)"');
  process.exit(1);
}
const prefix = env.HEADRACE_TOPIC_PREFIX ?? "headrace";
const [journal, lateContext] = [`${prefix}.journal`, `${prefix}.late-context`];
const schemas = new Schemas(process.argv[2] ?? fileURLToPath(new URL("../../../schemas", import.meta.url)));
const glossary: Record<string, string> = JSON.parse(readFileSync(new URL("../glossary.json", import.meta.url), "utf8"));

const kafka = new kafkajs.Kafka({
  brokers: env.HEADRACE_BROKERS.split(","),
  logLevel: kafkajs.logLevel.ERROR,
  sasl: env.HEADRACE_SASL_USERNAME
    ? { mechanism: "plain", username: env.HEADRACE_SASL_USERNAME, password: env.HEADRACE_SASL_PASSWORD ?? "" }
    : undefined,
});
const admin = kafka.admin();
const producer = kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
const consumer = kafka.consumer({
  groupId: `${prefix}.processor.${NAME}`,
  sessionTimeout: 10_000,
  heartbeatInterval: 1000,
  maxWaitTimeInMs: 250,
});

interface Progress {
  fence: Fence;
  next: number;
  /** Where the partition ended when this process got it. Older messages no longer wait. */
  end: Promise<number>;
}
let partitions = new Map<number, Progress>();
let hasSaidReady = false;

async function send(key: string, event: Omit<Event, "time" | "provenance">, partition?: number): Promise<void> {
  const record = schemas.encode({ ...event, time: Date.now(), provenance: `processor:${NAME}` });
  await producer.send({ topic: lateContext, messages: [{ key, partition, ...record }] });
}

async function announce(): Promise<void> {
  let caughtUp = 0;
  for (const [partition, { next, end }] of partitions) {
    if (next < (await end)) continue;
    await send(NAME, { type: "contributor.announced", payload: { name: NAME, prefixes: ["/"] } }, partition);
    caughtUp++;
  }
  if (!hasSaidReady && caughtUp && caughtUp === partitions.size) {
    hasSaidReady = true;
    console.log(`${NAME} is ready`);
  }
}

/** The text of a user's message. One too large for a single record counts as empty, so that it gets a pass. */
function textOf(fingerprint: string, value: Buffer): string | undefined {
  switch (schemas.typeOf(fingerprint)) {
    case "message.received": {
      const event = schemas.decode(fingerprint, value);
      return event.origin ? undefined : String(event.payload.text);
    }
    case "record.split": {
      const whole = String(schemas.decode(fingerprint, value).payload.fingerprint);
      return schemas.typeOf(whole) === "message.received" ? "" : undefined;
    }
  }
}

async function handle(progress: Progress, { key, value, headers, offset }: KafkaMessage): Promise<void> {
  progress.next = Number(offset) + 1;
  const counts = progress.fence.admits(Number(offset), String(key), headers?.lease?.toString(), !value);
  if (!counts || !value || Number(offset) < (await progress.end)) return;
  const text = textOf(String(headers?.schema), value);
  if (text === undefined) return;

  const words = new Set(text.toLowerCase().match(/\p{L}+/gu));
  const entries = Object.entries(glossary).filter(([term]) => words.has(term));
  const payload = entries.length
    ? { verdict: "context", text: entries.map((entry) => entry.join(": ")).join("\n"), sources: ["glossary.json"] }
    : { verdict: "pass" };
  const [path, incarnation, cause] = String(key).split("#");
  await send(path, {
    type: "context.contributed",
    path,
    incarnation: Number(incarnation),
    cause: Number(cause),
    payload: { name: NAME, ...payload },
  });
}

// It commits no offset, so after every rebalance it reads from the start and rebuilds its fences.
consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
  const ends = admin.fetchTopicOffsets(journal);
  const endOf = async (number: number) => Number((await ends).find(({ partition }) => partition === number)?.high);
  const assigned = payload.memberAssignment[journal] ?? [];
  partitions = new Map(assigned.map((number) => [number, { fence: new Fence(), next: 0, end: endOf(number) }]));
});

await Promise.all([admin.connect(), producer.connect(), consumer.connect()]);
await consumer.subscribe({ topic: journal, fromBeginning: true });
await consumer.run({
  autoCommit: false,
  eachMessage: async ({ partition, message }) => {
    const progress = partitions.get(partition);
    if (progress) await handle(progress, message);
  },
});
setInterval(() => announce().catch((error) => console.error(`can't announce: ${error}`)), ANNOUNCE_INTERVAL_MS);
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, () => consumer.disconnect().finally(() => process.exit()));
}
