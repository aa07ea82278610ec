// Sessions as a tree of their paths, the most recently active first.

import { el, fill } from "./dom.js";
import { age } from "./format.js";
import { icon } from "./icons.js";
import { sessionLink } from "./links.js";

export class SessionTree {
  element = el("ul.tree", { "aria-label": "Sessions" });
  #sessions = [];
  #asking = new Set();
  #folded = new Set();
  #current = "";
  #drawn = "";

  show(sessions) {
    this.#sessions = sessions;
    this.#draw();
  }

  markAsking(paths) {
    this.#asking = paths;
    this.#draw();
  }

  markCurrent(path) {
    this.#current = path;
    this.#draw();
  }

  #draw() {
    const shown = this.#sessions.map(({ path, status, time }) => ({
      path,
      status: this.#asking.has(path) ? "asking" : status,
      age: age(time),
    }));
    // Redrawing takes the focus away, so it waits for a change.
    const state = JSON.stringify([shown, this.#current, [...this.#folded]]);
    if (state === this.#drawn) return;
    this.#drawn = state;
    fill(this.element, this.#branches(grow(shown)));
  }

  #branches(parent) {
    return Array.from(parent.children.values(), (node) => {
      while (!node.session && node.children.size === 1) [node] = node.children.values();
      const isOpen = !this.#folded.has(node.path);
      const toggle = () => {
        this.#folded[isOpen ? "add" : "delete"](node.path);
        this.#draw();
      };
      const folder = { onclick: toggle, "aria-expanded": String(isOpen), "aria-label": `Below ${node.path}` };
      const name = el("span.name", node.path.slice(parent.path.length + 1));
      const hasChildren = node.children.size > 0;
      const row = node.session
        ? el(
            ".twig",
            this.#link(node.session, name),
            hasChildren && el("button.fold", folder, icon("chevron")),
          )
        : el("button.row.folder", folder, icon("chevron"), name);
      return el("li", row, hasChildren && isOpen && el("ul", this.#branches(node)));
    });
  }

  #link({ path, status, age }, name) {
    return el(
      "a.row",
      { href: sessionLink(path), title: path, "aria-current": path === this.#current && "page" },
      el(`span.dot.${status}`, { role: "img", "aria-label": status }),
      name,
      el("span.age", age),
    );
  }
}

function grow(sessions) {
  const root = { path: "", children: new Map() };
  for (const session of sessions) {
    let node = root;
    for (const segment of session.path.slice(1).split("/")) {
      if (!node.children.has(segment))
        node.children.set(segment, { path: `${node.path}/${segment}`, children: new Map() });
      node = node.children.get(segment);
    }
    node.session = session;
  }
  return root;
}
