// Light or dark: the system's choice, until the user makes their own.

import { h } from "./dom.js";

const system = matchMedia("(prefers-color-scheme: dark)");
const listeners = [];

function apply() {
  const theme = localStorage.getItem("theme") ?? (system.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  for (const listener of listeners) listener();
}

export const onTheme = (listener) => listeners.push(listener);

export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export function themeButton() {
  const onclick = () => {
    const dark = document.documentElement.dataset.theme === "dark";
    localStorage.setItem("theme", dark ? "light" : "dark");
    apply();
  };
  const title = "Light or dark";
  return h("button.theme", { type: "button", title, "aria-label": title, onclick }, h("span"));
}

system.addEventListener("change", apply);
apply();
