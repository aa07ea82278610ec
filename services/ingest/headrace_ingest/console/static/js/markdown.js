// The server parses Markdown into a tree. Until that arrives, the text shows as it is.

import { post } from "./api.js";
import { el, fill, pause } from "./dom.js";

const MAX_CHARS = 100_000;
const MAX_TEXTS_PER_REQUEST = 200;
const MAX_CACHED_TEXTS = 2000;
const DRAFT_PAUSE_MS = 80;
const TAGS = new Set(
  "p h1 h2 h3 h4 h5 h6 ul ol li blockquote pre code strong em s a hr table thead tbody tr th td".split(" "),
);

const cache = new Map();
let queue = [];

function build(node) {
  if (typeof node === "string") return node;
  const { tag, children, href, start, align } = node;
  const attributes = href
    ? { href, title: href, target: "_blank", rel: "noopener noreferrer" }
    : { start, align };
  return el(TAGS.has(tag) ? tag : "span", attributes, children.map(build));
}

const parse = (texts) => post("console/markdown", { texts });

export function markdown(text) {
  if (cache.has(text)) return el(".markdown", cache.get(text).map(build));
  const element = el(".markdown", el("p", text));
  if (text.length <= MAX_CHARS && queue.push({ text, element }) === 1) queueMicrotask(flush);
  return element;
}

async function flush() {
  const waiting = queue;
  queue = [];
  while (waiting.length) {
    const batch = [waiting.pop()]; // the newest are the ones in view
    let chars = batch[0].text.length;
    while (
      waiting.length &&
      batch.length < MAX_TEXTS_PER_REQUEST &&
      (chars += waiting.at(-1).text.length) <= MAX_CHARS
    ) {
      batch.push(waiting.pop());
    }
    const trees = await parse(batch.map(({ text }) => text)).catch(() => []);
    trees.forEach((tree, index) => {
      if (cache.size >= MAX_CACHED_TEXTS) cache.delete(cache.keys().next().value);
      cache.set(batch[index].text, tree);
      fill(batch[index].element, tree.map(build));
    });
  }
}

/** Text that grows. One request is in flight at a time, for whatever has come by then. */
export class Draft {
  element = el(".markdown.draft");
  #text = "";
  #isParsing = false;

  set text(text) {
    if (text === this.#text) return;
    if (!text.startsWith(this.#text)) fill(this.element);
    this.#text = text;
    if (text && !this.#isParsing) this.#catchUp();
  }

  async #catchUp() {
    this.#isParsing = true;
    for (let text = ""; this.#text && text !== this.#text;) {
      text = this.#text;
      const started = performance.now();
      const [tree] = await parse([text]).catch(() => [[{ tag: "p", children: [text] }]]);
      if (this.#text.startsWith(text)) fill(this.element, tree.map(build));
      // A long answer takes longer to parse, and must not keep the server busy.
      await pause(DRAFT_PAUSE_MS + 3 * (performance.now() - started));
    }
    this.#isParsing = false;
  }
}
