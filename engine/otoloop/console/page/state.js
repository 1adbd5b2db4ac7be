// The server's state as it streams in. The page keeps none of its own about the aid.

import { socket } from "./api.js";

const LOST_MS = 1000;
const RETRY_MS = 500;
const MOST_UNDRAWN = 40;

const listeners = { status: [], plots: [], connection: [] };
export const state = { status: null, connected: false };
let undrawn = [];

export function on(kind, listener) {
  listeners[kind].push(listener);
  if (kind === "status" && state.status) listener(state.status);
}

/** Call `listener` with the status whenever what `pick` takes from it has changed. */
export function watch(pick, listener) {
  let last;
  on("status", (status) => {
    const now = JSON.stringify([pick(status)]);
    if (now !== last) {
      last = now;
      listener(status);
    }
  });
}

export const isLive = (status) => ["running", "muted", "aligning", "silent"].includes(status.state);

function setConnected(connected) {
  if (connected === state.connected) return;
  state.connected = connected;
  for (const listener of listeners.connection) listener(connected);
}

/** Only the latest frame is drawn, so that a slow machine shows fewer frames, and none late. */
function draw() {
  const frames = undrawn.filter(Boolean);
  undrawn = [];
  for (const listener of listeners.status) listener(state.status);
  if (frames.length) for (const listener of listeners.plots) listener(frames, state.status);
}

/** Resolves with the first status. A server that hangs counts as lost, like one that has ended. */
export function connect() {
  return new Promise(function open(resolve) {
    const stream = socket("stream");
    let timer;
    stream.onmessage = ({ data }) => {
      clearTimeout(timer);
      timer = setTimeout(setConnected, LOST_MS, false);
      const { status, plots } = JSON.parse(data);
      state.status = status;
      setConnected(true);
      resolve();
      if (!undrawn.length) requestAnimationFrame(draw);
      undrawn = [...undrawn.slice(-MOST_UNDRAWN), plots];
    };
    stream.onclose = () => {
      setConnected(false);
      setTimeout(open, RETRY_MS, resolve);
    };
  });
}
