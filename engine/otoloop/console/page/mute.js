// The mute button, and its keys.

import { change } from "./api.js";
import { outcome } from "./controls.js";
import { h, setAttribute, setText } from "./dom.js";
import { on, state } from "./state.js";

const STARTLE_MS = 700; // a second press so soon is part of the first, and must not undo it

export const muteListeners = [];

export function muteButton() {
  const [word, result] = [h("strong"), outcome()];
  let mutedAt = -Infinity;
  const set = (muted) => {
    if (muted) mutedAt = performance.now();
    if (muted) for (const listener of muteListeners) listener();
    result.run(async () => void (await change("mute", muted)));
  };
  const press = () =>
    set(!(state.connected && state.status.muted) || performance.now() - mutedAt < STARTLE_MS);
  const element = h("button.mute", { type: "button", onclick: press }, word, h("kbd", "Space"));

  const isSpace = (event) => event.key === " " && !event.target.matches("input[type=text]");
  const options = { capture: true };
  addEventListener(
    "keydown",
    (event) => {
      if (event.key === "Escape") set(true);
      if (!isSpace(event)) return;
      event.preventDefault();
      if (!event.repeat) press();
    },
    options,
  );
  addEventListener("keyup", (event) => isSpace(event) && event.preventDefault(), options);

  const show = () => {
    const muted = state.connected && state.status.muted; // in doubt, it offers to mute
    setText(word, muted ? "Unmute" : "Mute");
    setAttribute(element, "data-muted", muted);
  };
  on("status", show);
  on("connection", show);
  return h("div.muting", element, result);
}
