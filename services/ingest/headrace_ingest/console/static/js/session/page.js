import { say } from "../api.js";
import { button, el, emptyState, fill, pause } from "../dom.js";
import { pageHeader } from "../header.js";
import { icon } from "../icons.js";
import { Draft } from "../markdown.js";
import { composer } from "./composer.js";
import { forkFrom, inspector } from "./inspector.js";
import { Scroller } from "./scroller.js";
import { Timeline } from "./timeline.js";
import { addToTurns, openApprovals } from "./turns.js";
import { ChatView, EventsView } from "./views.js";

const VIEWS = { Chat: ChatView, Events: EventsView };
const RETRY_MS = 2000;

export function sessionPage({ path, query }, signal) {
  return new SessionPage(path, Number.parseInt(query.get("at")) || null, signal).elements;
}

class SessionPage {
  #tab = "Chat";
  #view = null;
  #turns = [];
  #drawn = { generation: -1, events: 0 };
  #frame = null;
  #draft = new Draft();
  #body = el("", el("p.muted", "Loading…"));
  #status = el("span.status", { role: "status" });
  #side = el(".side");
  #typing = el(".typing", { "aria-hidden": "true", hidden: true }, el("i"), el("i"), el("i"));
  #timeline;
  #scroller;
  #signal;
  #controls;

  constructor(path, at, signal) {
    this.#signal = signal;
    this.#timeline = new Timeline(
      path,
      () => (this.#frame ??= requestAnimationFrame(() => this.#draw())),
      signal,
    );
    this.#controls = {
      earlier: button(
        ".more",
        () => this.#extend("loadEarlier", 0, "start"),
        { hidden: true },
        "Show earlier",
      ),
      later: button(".more", () => this.#extend("loadLater", -1, "end"), { hidden: true }, "Show later"),
      latest: button(".more", () => this.#toLatest(), { hidden: true }, "Jump to the latest"),
      stop: button(
        ".danger",
        () => say(path, "/stop"),
        { hidden: true },
        icon("stop"),
        el("span.label", "Stop"),
      ),
      fork: button(".fork", () => forkFrom(path), { hidden: true }, icon("fork"), el("span.label", "Fork")),
    };
    const { earlier, later, latest, stop, fork } = this.#controls;
    const content = el(".content", earlier, this.#body, this.#draft.element, this.#typing, later, latest);
    this.#scroller = new Scroller(content, signal);
    const header = pageHeader(path, this.#status, this.#tabs(), stop, fork);
    const conversation = el(
      ".conversation",
      header,
      this.#scroller.element,
      composer(path, () => this.#toLatest()),
    );
    this.elements = el(".session", conversation, this.#side);
    addEventListener("keydown", ({ key }) => key === "Escape" && this.#inspect(null), { signal });
    this.#open(at);
  }

  async #open(at) {
    while (!this.#signal.aborted) {
      try {
        await this.#timeline.open(at);
        this.#draw();
        if (at) this.#reveal(at);
        return;
      } catch (error) {
        fill(this.#body, emptyState("This session can't be read", error.message));
        await pause(RETRY_MS);
      }
    }
  }

  #reveal(offset) {
    this.#scroller.toOffset(offset, "center");
    this.#inspect(this.#timeline.events.find((event) => event.offset === offset));
  }

  async #extend(load, edge, block) {
    const { offset } = this.#timeline.events.at(edge);
    await this.#timeline[load]();
    this.#draw();
    this.#scroller.toOffset(offset, block);
  }

  async #toLatest() {
    if (this.#timeline.hasLater) await this.#open(null);
    this.#scroller.toEnd();
  }

  #tabs() {
    const tabs = Object.keys(VIEWS).map((name) => {
      const choose = () => {
        for (const tab of tabs) tab.ariaSelected = String(tab.textContent === name);
        this.#tab = name;
        this.#drawn.generation = -1;
        this.#draw();
        this.#scroller.toEnd();
      };
      return el(
        "button",
        { role: "tab", "aria-selected": String(name === this.#tab), onclick: choose },
        name,
      );
    });
    return el(".tabs", { role: "tablist" }, tabs);
  }

  #inspect(event) {
    fill(this.#side, event && inspector(event, () => this.#inspect(null), this.#signal));
    for (const marked of this.#body.querySelectorAll(".selected")) marked.classList.remove("selected");
    this.#body.querySelector(`[data-offset="${event?.offset}"]`)?.classList.add("selected");
  }

  #draw() {
    this.#frame = null;
    const { events, generation, draft, hasLater } = this.#timeline;
    if (generation !== this.#drawn.generation) {
      this.#view = new VIEWS[this.#tab]((event) => this.#inspect(event));
      this.#turns = [];
      this.#drawn = { generation, events: 0 };
    }
    const fresh = events.slice(this.#drawn.events);
    this.#view.add(fresh);
    for (const event of fresh) addToTurns(this.#turns, event);
    if (!this.#drawn.events) {
      fill(
        this.#body,
        events.length ? this.#view.element : emptyState("A new session", "Send a message to start it."),
      );
    }
    this.#drawn.events = events.length;

    const turn = this.#turns.at(-1);
    const isRunning = !hasLater && Boolean(turn?.isRunning);
    const [kind, label] = this.#describe(turn, isRunning);
    if (this.#status.textContent !== label)
      fill(this.#status, el(`span.dot.${kind}`), el("span.label", label));
    this.#draft.text = this.#tab === "Chat" ? draft : "";
    this.#typing.hidden = kind !== "working" || Boolean(draft);
    const shown = {
      earlier: this.#timeline.hasEarlier,
      later: hasLater,
      latest: hasLater,
      stop: isRunning,
      fork: events.at(-1)?.offset,
    };
    for (const [name, control] of Object.entries(this.#controls)) control.hidden = !shown[name];
  }

  #describe(turn, isRunning) {
    if (this.#timeline.hasLater) return ["idle", "Looking back"];
    if (!this.#timeline.isConnected) return ["offline", "Reconnecting"];
    if (!isRunning) return ["idle", "Idle"];
    if (openApprovals(turn).size) return ["asking", "Needs approval"];
    const last = turn.events.findLast(({ type }) => /^(question|message|tool|model)\./.test(type));
    return last?.type === "question.asked" ? ["asking", "Needs an answer"] : ["working", "Working"];
  }
}
