// The frame of the page: the header, the screens, and the panel that is always in view.

import { chainScreen } from "./chain.js";
import { h, setText } from "./dom.js";
import { fittingScreen } from "./fitting.js";
import { listenScreen } from "./listen.js";
import { monitor } from "./monitor.js";
import { player } from "./player.js";
import { rigScreen } from "./rig.js";
import { connect, on, watch } from "./state.js";
import { themeButton } from "./theme.js";

const SCREENS = {
  feedback: ["Feedback", listenScreen],
  fitting: ["Fitting", fittingScreen],
  programs: ["Programs", chainScreen],
  rig: ["Rig", rigScreen],
};

const main = h("main");
const made = {};
const links = Object.entries(SCREENS).map(([name, [title]]) => h("a", { href: `#${name}` }, title));

/** A screen is made when it is first opened, and then kept, with whatever was typed in it. */
function show() {
  const name = Object.hasOwn(SCREENS, location.hash.slice(1)) ? location.hash.slice(1) : "feedback";
  made[name] ??= main.appendChild(SCREENS[name][1]());
  for (const [each, screen] of Object.entries(made)) screen.hidden = each !== name;
  for (const each of links) each.ariaCurrent = each.hash === `#${name}` ? "page" : null;
}

const lost = h("div.lost", { role: "alert" }, "Connecting…");
document.body.append(lost);
on("connection", (connected) => {
  lost.hidden = connected;
  document.body.classList.toggle("offline", !connected);
  setText(
    lost,
    "No connection to otoloop. The aid may still be playing, and these values are old." +
      " If it was started again, open the new address that it printed.",
  );
});

await connect();
const source = h("span.source");
watch(
  (status) => [status.device, status.scene === null],
  (status) => setText(source, status.scene ? "Simulated scene" : status.device),
);
const header = h(
  "header.top",
  h("h1", "otoloop"),
  h("nav", links),
  source,
  player(),
  themeButton(),
);
document.body.append(header, monitor(), main);
addEventListener("hashchange", show);
show();
