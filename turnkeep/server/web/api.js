// Calls the HTTP API. Paths start after /v1.

import { parse, stringify } from "./json.js";

// Longer than the server's own limits, so that its error, which names the cause, comes first.
const ANSWER_SECONDS = 40;
const SLOW_PATHS = { "/compactions": 600 };
const UPLOAD_BYTES_A_SECOND = 50_000;
// The server sends a comment every 15 seconds.
const SILENT_SECONDS = 40;

/** Fires "up" and "down" as requests succeed and fail, and "signed-out" when one is refused. */
export const connection = new EventTarget();
const announce = (type) => connection.dispatchEvent(new Event(type));

export const isOutage = (error) => error.status === 0 || error.status >= 502;

let shown = {};

/** Every request then names `me`, and the server refuses it if the cookie is someone else's. */
export function actAs(me) {
  shown = me ? { "X-Turnkeep-As": `${new URLSearchParams({ name: me.name, prefix: me.prefix })}` } : {};
}

function failure(status, details) {
  const error = Object.assign(new Error(details.message), { fields: [] }, details, { status });
  if (isOutage(error)) announce("down");
  return error;
}

/** A write with no answer may have been done, or may yet be: its error is `uncertain`. */
function unanswered(path, { method = "GET" }, status = 0) {
  const uncertain = method !== "GET" && !path.startsWith("/sign-");
  const message = uncertain
    ? "The server did not answer, so this may or may not have gone through. Check before you try again."
    : "The server is not answering. Try again.";
  return failure(status, { code: "unreachable", message, uncertain });
}

/** Its signal aborts after `seconds`, counted from the last `restart`. */
function timeLimit(seconds) {
  const controller = new AbortController();
  let timer;
  const stop = () => clearTimeout(timer);
  const restart = () => {
    stop();
    timer = setTimeout(() => controller.abort(), seconds * 1000);
  };
  restart();
  return { signal: controller.signal, restart, stop };
}

/** The address is relative, so the page also works under a proxy's prefix. */
export function address(path, query) {
  const pairs = Object.entries(query ?? {})
    .flatMap(([name, value]) => [value].flat().map((each) => [name, each]))
    .filter(([, value]) => value != null && value !== "");
  return `v1${path}${pairs.length ? `${path.includes("?") ? "&" : "?"}${new URLSearchParams(pairs)}` : ""}`;
}

async function request(path, query, options, cancelled) {
  // The shell asks /me to learn who is signed in now, whoever that is.
  const aboutSignIn = path === "/me" || path.startsWith("/sign-");
  const headers = { ...options.headers, ...(!aboutSignIn && shown) };
  const response = await fetch(address(path, query), { ...options, headers }).catch((error) => {
    throw cancelled?.aborted ? error : unanswered(path, options);
  });
  if (response.ok) return response;
  const { status } = response;
  const { error } = await response.json().catch(() => ({}));
  // A proxy answered in the server's place.
  if (status >= 502 && !error?.message) throw unanswered(path, options, status);
  if (status === 401 && !aboutSignIn) announce("signed-out");
  throw failure(status, error?.message ? error : { message: `The server answered ${status}.` });
}

async function call(method, path, query, data, seconds = SLOW_PATHS[path] ?? ANSWER_SECONDS) {
  const headers = { "X-Turnkeep": "1", ...(data && { "Content-Type": "application/json" }) };
  const body = data && stringify(data);
  const limit = timeLimit(seconds + (body?.length ?? 0) / UPLOAD_BYTES_A_SECOND);
  try {
    const response = await request(path, query, { method, headers, body, signal: limit.signal });
    const text = await response.text().catch(() => Promise.reject(unanswered(path, { method })));
    announce("up");
    return text ? parse(text) : null;
  } finally {
    limit.stop();
  }
}

export const get = (path, query, { seconds } = {}) => call("GET", path, query, undefined, seconds);
export const post = (path, body) => call("POST", path, null, body);
export const remove = (path, query) => call("DELETE", path, query);

export const sleep = (seconds) => new Promise((wake) => setTimeout(wake, seconds * 1000));

async function* frames(response, onChunk) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    onChunk();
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
 * Calls `onEvent(data, type)` for each server-sent event, and resumes after a break or a silence.
 * Resolves when the stream is over or refused, or `signal` aborts.
 */
export async function listen(path, onEvent, signal) {
  const headers = {};
  for (let pause = 0.25; !signal?.aborted; pause = Math.min(pause * 2, 4)) {
    const limit = timeLimit(SILENT_SECONDS);
    try {
      const either = AbortSignal.any([limit.signal, signal ?? limit.signal]);
      const response = await request(path, null, { headers, signal: either }, signal);
      if (response.status === 204) return;
      for await (const { id, event, data } of frames(response, limit.restart)) {
        if (signal?.aborted) return;
        if (id) headers["Last-Event-ID"] = id;
        pause = 0.25;
        Promise.resolve(parse(data)).then((parsed) => onEvent(parsed, event));
      }
    } catch (error) {
      // After a 401 the shell aborts `signal`, unless the same person has signed in again.
      if (error.status >= 400 && error.status < 500 && !(signal && error.status === 401)) return;
    } finally {
      limit.stop();
    }
    await sleep(pause);
  }
}
