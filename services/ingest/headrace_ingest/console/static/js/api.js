// Headrace's HTTP API. The browser adds the cookie, and the proof shows that this page made the request.

const PROOF = "headrace.proof";
const COMMIT_WAIT_SECONDS = 10;
const ROOT = new URL("../../", import.meta.url);

export const hasProof = () => localStorage.getItem(PROOF) !== null;

export function encodePath(path) {
  // The browser would resolve these, and a link could then aim a request at another route.
  if (/\/\.\.?(\/|$)/.test(path)) throw new Error("A session's path has no '.' or '..' segment.");
  return path.split("/").map(encodeURIComponent).join("/");
}

export async function send(method, route, { query = {}, body, headers, signal } = {}) {
  const url = new URL(route, ROOT);
  for (const [name, value] of Object.entries(query)) if (value != null) url.searchParams.set(name, value);
  const response = await fetch(url, {
    method,
    signal,
    cache: "no-store",
    body: body && JSON.stringify(body),
    headers: {
      "Content-Type": "application/json",
      "Headrace-Console": localStorage.getItem(PROOF) ?? "",
      ...headers,
    },
  }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("Headrace can't be reached.");
  });
  if (response.ok) return response;
  if (response.status === 401 && route !== "console/sign-in") forgetProof();
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail ?? `Headrace answered ${response.status}.`);
}

export const get = async (route, query, signal) => (await send("GET", route, { query, signal })).json();
export const post = async (route, body, query) => (await send("POST", route, { body, query })).json();

export function randomId(bytes) {
  return Array.from(crypto.getRandomValues(new Uint8Array(bytes)), (n) =>
    n.toString(16).padStart(2, "0"),
  ).join("");
}

/** The stored event, or null if Kafka has it and no agent has taken it yet. */
export async function append(path, type, payload, key = randomId(16)) {
  const query = { wait: "commit", timeout: COMMIT_WAIT_SECONDS };
  const answer = await post(`streams${encodePath(path)}`, { type, payload, idempotency_key: key }, query);
  return "offset" in answer ? answer : null;
}

export const say = (path, text, key) => append(path, "message.received", { text }, key);

export async function signIn(ticket) {
  const { proof } = await post("console/sign-in", { ticket, is_https: location.protocol === "https:" });
  localStorage.setItem(PROOF, proof);
}

export async function signOut() {
  await send("POST", "console/sign-out");
  forgetProof();
}

function forgetProof() {
  if (!hasProof()) return;
  localStorage.removeItem(PROOF);
  dispatchEvent(new Event("signed-out"));
}
