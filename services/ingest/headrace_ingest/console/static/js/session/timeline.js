// A window onto a session's events, so that a long session opens as quickly as a short one.
// The window follows the session live while it reaches the end.

import { encodePath, get } from "../api.js";
import { follow } from "./follow.js";

const PAGE_EVENTS = 300;
const MAX_EVENTS = 1200;

export class Timeline {
  events = [];
  /** Goes up when the window changes in any other way than by growing at its end. */
  generation = 0;
  hasLater = false;
  isConnected = true;
  draft = "";
  #draftAfter = 0;
  #following = null;
  #signal;
  #onChange;

  constructor(path, onChange, signal) {
    this.path = path;
    this.#onChange = onChange;
    this.#signal = signal;
  }

  get hasEarlier() {
    return this.events[0]?.offset > 1;
  }

  /** Around the offset `at`, or else at the end. */
  async open(at) {
    const [first] = (await get("streams", { prefix: this.path, limit: 1 }, this.#signal)).sessions;
    const last = first?.path === this.path ? first.offset : 0;
    const through = at ? Math.min(last, at + PAGE_EVENTS / 2) : last;
    this.#replace(await this.#read(Math.max(0, through - PAGE_EVENTS), through), through < last);
  }

  async loadEarlier() {
    const through = this.events[0].offset - 1;
    const events = [...(await this.#read(Math.max(0, through - PAGE_EVENTS), through)), ...this.events];
    this.#replace(events.slice(0, MAX_EVENTS), this.hasLater || events.length > MAX_EVENTS);
  }

  async loadLater() {
    const after = this.events.at(-1).offset;
    const later = await this.#read(after, after + PAGE_EVENTS);
    this.#replace([...this.events, ...later].slice(-MAX_EVENTS), later.length === PAGE_EVENTS);
  }

  async #read(after, through) {
    const route = `streams${encodePath(this.path)}`;
    const events = [];
    for (let hasMore = true; hasMore && after < through; after = events.at(-1)?.offset) {
      const page = await get(route, { after, limit: through - after }, this.#signal);
      events.push(...page.events);
      hasMore = page.has_more;
    }
    return events;
  }

  #replace(events, hasLater) {
    this.#following?.abort();
    Object.assign(this, { events, hasLater, draft: "", generation: this.generation + 1 });
    if (!hasLater) this.#follow();
    this.#onChange();
  }

  #follow() {
    this.#following = new AbortController();
    const cursor = (last = this.events.at(-1)) => (last ? `${last.offset}@${last.incarnation}` : 0);
    const onMessage = (message) => {
      if ("offset" in message) this.#add(message);
      else this.#addToken(message);
      this.#onChange();
    };
    const onConnection = (isConnected) => {
      // The server starts each connection with the whole of the draft.
      Object.assign(this, { isConnected, draft: "" });
      this.#onChange();
    };
    follow(
      this.path,
      cursor,
      { onMessage, onConnection },
      AbortSignal.any([this.#signal, this.#following.signal]),
    );
  }

  #add(event) {
    if (/^(model|turn)\./.test(event.type)) this.draft = "";
    const isErasure = event.offset === 0;
    if (isErasure || this.events.length >= MAX_EVENTS) {
      this.events = isErasure ? [] : this.events.slice(PAGE_EVENTS);
      this.generation += 1;
    }
    this.events.push(event);
  }

  #addToken({ text, after }) {
    this.draft = after === this.#draftAfter ? this.draft + text : text;
    this.#draftAfter = after;
  }
}
