// Where turns, sessions and asks live, on the page and in the API.

export const turnHref = (id) => `#/turns/${encodeURIComponent(id)}`;
export const sessionHref = (id) => `#/sessions/${encodeURIComponent(id)}`;
export const askHref = (id) => `#/asks/${encodeURIComponent(id)}`;
export const turnPath = (id, rest = "") => `/turns/${encodeURIComponent(id)}${rest}`;
export const askPath = (id, rest = "") => `/asks/${encodeURIComponent(id)}${rest}`;
export const isSubsession = (id) => id.includes("/~sub/");

/** "?…" with the values that are set, or nothing if none is. */
export function queryOf(values) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value));
  return query.size ? `?${query}` : "";
}

export const hrefOf = (route, values) => `#/${route}${queryOf(values)}`;
