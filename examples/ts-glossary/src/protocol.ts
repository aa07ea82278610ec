// The parts of docs/protocol.md that a contributor needs.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import avro from "avsc";

const FRAME_BYTES = 5;

export interface Event {
  type: string;
  path?: string;
  incarnation?: number | null;
  time: number;
  cause?: number | null;
  provenance: string;
  origin?: string | null;
  payload: Record<string, unknown>;
}

interface Schema {
  id: number;
  type: string;
  fingerprint: string;
  codec: avro.Type;
}

export class Schemas {
  private readonly all: Schema[];

  constructor(folder: string) {
    const lines = readFileSync(join(folder, "index.txt"), "utf8").trim().split(/\r?\n/);
    this.all = lines.map((line, index) => {
      const [type, version, fingerprint] = line.split(" ");
      const schema = JSON.parse(readFileSync(join(folder, `${type}.v${version}.avsc`), "utf8"));
      return { id: index + 1, type, fingerprint, codec: avro.Type.forSchema(schema) };
    });
  }

  typeOf(fingerprint: string): string {
    return this.named(fingerprint).type;
  }

  decode(fingerprint: string, value: Buffer): Event {
    return this.named(fingerprint).codec.fromBuffer(value.subarray(FRAME_BYTES));
  }

  encode(event: Event): { value: Buffer; headers: { schema: string } } {
    const schema = this.all.findLast((schema) => schema.type === event.type);
    if (!schema) throw new Error(`there is no schema for ${event.type}`);
    const frame = Buffer.alloc(FRAME_BYTES);
    frame.writeUInt32BE(schema.id, 1);
    return { value: Buffer.concat([frame, schema.codec.toBuffer(event)]), headers: { schema: schema.fingerprint } };
  }

  private named(fingerprint: string): Schema {
    const schema = this.all.find((schema) => schema.fingerprint === fingerprint);
    if (!schema) throw new Error(`schema ${fingerprint} is from a newer release; update the schemas folder`);
    return schema;
  }
}

/** One partition's fence. It must see every record, in order. */
export class Fence {
  constructor(private highest = -1) {}

  admits(offset: number, key: string, lease: string | undefined, isTombstone: boolean): boolean {
    if (key.startsWith("claim#")) this.highest = Math.max(this.highest, offset);
    if (isTombstone || !key.startsWith("/") || !lease) return false;
    this.highest = Math.max(this.highest, Number(lease));
    return Number(lease) === this.highest;
  }
}
