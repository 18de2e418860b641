// Where turns, sessions and asks live, on the page and in the API.

export const turnHref = (id) => `#/turns/${encodeURIComponent(id)}`;
export const sessionHref = (id) => `#/sessions/${encodeURIComponent(id)}`;
export const askHref = (id) => `#/asks/${encodeURIComponent(id)}`;
export const turnPath = (id, rest = "") => `/turns/${encodeURIComponent(id)}${rest}`;
export const askPath = (id, rest = "") => `/asks/${encodeURIComponent(id)}${rest}`;
export const isSubsession = (id) => id.includes("/~sub/");
