// The page's own addresses. They are all in the fragment.

export const sessionLink = (path, offset) =>
  `#/session${encodeURIComponent(path).replaceAll("%2F", "/")}${offset ? `?at=${offset}` : ""}`;
export const searchLink = (text) => `#/search?${new URLSearchParams({ q: text })}`;

export function currentRoute() {
  const [, page = "", rest = "", query] = location.hash.match(/^#\/([^/?]*)([^?]*)\??(.*)$/) ?? [];
  try {
    return { page, path: decodeURIComponent(rest).replace(/\/$/, ""), query: new URLSearchParams(query) };
  } catch {
    return { page: "", path: "", query: new URLSearchParams() };
  }
}
