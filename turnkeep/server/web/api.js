// Calls the HTTP API. Paths start after /v1.

import { parse, stringify } from "./json.js";

/** Fires "up", "down" and "signed-out". */
export const connection = new EventTarget();
const announce = (type) => connection.dispatchEvent(new Event(type));

export const isOutage = (error) => error.status === 0 || error.status >= 502;

function failure(status, code, message, fields = []) {
  const error = Object.assign(new Error(message), { status, code, fields });
  if (isOutage(error)) announce("down");
  return error;
}

const unreachable = () => failure(0, "unreachable", "The server is not answering. Try again.");

/** The address is relative, so the page also works under a proxy's prefix. */
export function address(path, query) {
  const pairs = Object.entries(query ?? {})
    .flatMap(([name, value]) => [value].flat().map((each) => [name, each]))
    .filter(([, value]) => value != null && value !== "");
  return `v1${path}${pairs.length ? `${path.includes("?") ? "&" : "?"}${new URLSearchParams(pairs)}` : ""}`;
}

async function request(path, query, options) {
  const response = await fetch(address(path, query), options).catch((error) => {
    throw options.signal?.aborted ? error : unreachable();
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  if (response.status === 401 && path !== "/sign-in") announce("signed-out");
  throw failure(response.status, error?.code, error?.message ?? `The server answered ${response.status}.`, error?.fields);
}

async function call(method, path, query, body) {
  const headers = { "X-Turnkeep": "1", ...(body && { "Content-Type": "application/json" }) };
  const response = await request(path, query, { method, headers, body: body && stringify(body) });
  const text = await response.text().catch(() => Promise.reject(unreachable()));
  announce("up");
  return text ? parse(text) : null;
}

export const get = (path, query) => call("GET", path, query);
export const post = (path, body) => call("POST", path, null, body);
export const remove = (path, query) => call("DELETE", path, query);

export const sleep = (seconds) => new Promise((wake) => setTimeout(wake, seconds * 1000));

async function* frames(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const fields = block.split("\n").map((line) => /^(id|event|data): ?(.*)$/s.exec(line));
      const frame = Object.fromEntries(fields.filter(Boolean).map((match) => match.slice(1)));
      if (frame.data) yield frame;
    }
  }
}

/**
 * Calls `onEvent(data, type)` for each server-sent event, and resumes after a break.
 * Resolves when the stream is over or refused, or `signal` aborts.
 */
export async function listen(path, onEvent, signal) {
  const headers = {};
  for (let pause = 0.25; !signal?.aborted; pause = Math.min(pause * 2, 4)) {
    try {
      const response = await request(path, null, { headers, signal });
      if (response.status === 204) return;
      for await (const { id, event, data } of frames(response)) {
        if (signal?.aborted) return;
        if (id) headers["Last-Event-ID"] = id;
        pause = 0.25;
        Promise.resolve(parse(data)).then((parsed) => onEvent(parsed, event));
      }
    } catch (error) {
      if (error.status >= 400 && error.status < 500) return;
    }
    await sleep(pause);
  }
}
