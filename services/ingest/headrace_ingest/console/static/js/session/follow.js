// A session's server-sent events. EventSource can't send the proof, and gives up on any error status.

import { encodePath, send } from "../api.js";
import { pause } from "../dom.js";

const FIRST_PAUSE_MS = 250;
const MAX_PAUSE_MS = 4000;
// The server sends a comment every 15 seconds, so silence means a dead connection, as after a laptop slept.
const MAX_SILENCE_MS = 40_000;

/** Calls `onMessage` with each event after `cursor()` and each token, until `signal` aborts. */
export async function follow(path, cursor, { onMessage, onConnection }, signal) {
  let wait = FIRST_PAUSE_MS;
  while (!signal.aborted) {
    const hangUp = new AbortController();
    // Browsers allow few connections to a host, so a tab in the background gives its own up.
    document.addEventListener("visibilitychange", () => hangUp.abort(), { signal: hangUp.signal });
    let timer;
    const heard = () => {
      clearTimeout(timer);
      timer = setTimeout(() => hangUp.abort(), MAX_SILENCE_MS);
    };
    try {
      heard();
      const response = await send("GET", `streams${encodePath(path)}`, {
        query: { after: cursor() },
        headers: { Accept: "text/event-stream" },
        signal: AbortSignal.any([signal, hangUp.signal]),
      });
      onConnection(true);
      wait = FIRST_PAUSE_MS;
      for await (const line of lines(response)) {
        heard();
        if (line.startsWith("data: ")) onMessage(JSON.parse(line.slice("data: ".length)));
      }
    } catch {
      // Whatever went wrong, the cure is to resume from the cursor.
    }
    clearTimeout(timer);
    hangUp.abort();
    if (!signal.aborted) onConnection(false);
    do await pause(wait);
    while (document.hidden && !signal.aborted);
    wait = Math.min(2 * wait, MAX_PAUSE_MS);
  }
}

async function* lines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const parts = chunk.value.split("\n");
    parts[0] = unfinished + parts[0];
    unfinished = parts.pop();
    yield* parts;
  }
}
