// One event in full and, for a model's answer, the request that the model saw.

import { encodePath, post, send } from "../api.js";
import { button, el, fill } from "../dom.js";
import { clipped, counted, dateAndTime, number } from "../format.js";
import { icon, labelled } from "../icons.js";
import { sessionLink } from "../links.js";

const MAX_SHOWN_CHARS = 200_000;
const IMAGE_TYPES = /^image\/(png|jpeg|gif|webp)$/;

const block = (text) => el("pre", clipped(text, MAX_SHOWN_CHARS));
const json = (value) => block(JSON.stringify(value, null, 2));
const part = (title, ...content) => el("section.part", el("h3", title), content);
const folded = (title, content) => el("details.part", el("summary", icon("chevron"), title), content);

export async function forkFrom(path, at) {
  location.hash = sessionLink((await post(`forks${encodePath(path)}`, undefined, { at })).path);
}

export function inspector(event, close, signal) {
  const facts = [
    dateAndTime(event.time),
    `by ${event.provenance}`,
    event.origin && `copied from ${event.origin}`,
  ];
  return el(
    "aside.inspector",
    { "aria-label": "Event" },
    el(
      "header.bar",
      el("h2", event.type, " ", el("span.muted", `#${event.offset}`)),
      button(".plain", close, labelled("Close"), icon("close")),
    ),
    el(
      ".body",
      el(
        ".actions",
        event.offset > 0 &&
          button("", () => forkFrom(event.path, event.offset), icon("fork"), "Fork from here"),
        el("span.muted", facts.filter(Boolean).join(" · ")),
      ),
      event.type === "tool.finished" && part("Result", block(event.payload.output), images(event.payload)),
      event.type === "model.answered" && [
        part("Answer", block(spoken(event.payload))),
        request(event, signal),
      ],
      part("Raw event", json(event)),
    ),
  );
}

function images(payload) {
  const shown = payload.images.filter(({ media_type }) => IMAGE_TYPES.test(media_type));
  const standard = (base64url) => base64url.replaceAll("-", "+").replaceAll("_", "/");
  return shown.map(({ media_type, data }) =>
    el("img", { alt: "From the tool", src: `data:${media_type};base64,${standard(data)}` }),
  );
}

/** An answer, or a message of a request, as text. */
function spoken({ text, content = text, tool_calls = [] }) {
  const parts = Array.isArray(content) ? content.map((piece) => piece.text ?? "[an image]") : [content];
  const calls = tool_calls
    .map((call) => call.function ?? call)
    .map((call) => `→ ${call.name} ${call.arguments}`);
  return [...parts, ...calls].filter(Boolean).join("\n");
}

function request({ path, offset }, signal) {
  const body = el("", el("p.muted", "Rebuilding…"));
  send("GET", `requests${encodePath(path)}`, { query: { at: offset }, signal })
    .then((response) => response.text())
    .then((text) => fill(body, requestParts(text, `request-${offset}.json`)))
    .catch((error) => fill(body, el("p.error", error.message)));
  return part("What the model saw", body);
}

function requestParts(text, fileName) {
  const { messages, tools = [], ...options } = JSON.parse(text);
  function download() {
    const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
    el("a", { href, download: fileName }).click();
    URL.revokeObjectURL(href);
  }
  return [
    el(
      ".request",
      messages.map((message) => el(".said", el("span.role", message.role), block(spoken(message)))),
    ),
    folded(counted(tools.length, "tool"), json(tools)),
    folded("Options", json(options)),
    button("", download, `Download the exact request (${number(new Blob([text]).size)} bytes)`),
  ];
}
