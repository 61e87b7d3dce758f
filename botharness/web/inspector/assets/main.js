// Chooses the page from the address, and draws it again whenever the profile has changed.

import { about, takeToken, view } from "./api.js";
import { assignments } from "./assignments.js";
import { conversations } from "./conversations.js";
import { h, patch } from "./dom.js";
import { inbox } from "./inbox.js";
import { overview } from "./overview.js";
import { action, empty, href, number } from "./parts.js";
import { machines, settings, tokens } from "./reference.js";
import { story } from "./story.js";

const MENU = new Map([
  ["", ["Overview", overview]],
  ["inbox", ["Inbox", inbox]],
  ["assignments", ["Assignments", assignments]],
  ["conversations", ["Conversations", conversations]],
  ["machines", ["Machines", machines]],
  ["tokens", ["Tokens", tokens]],
  ["settings", ["Settings", settings]],
]);
const PULSE_MS = 400;
const AGEING_MS = 30_000;
// After a draw the page rests this many times as long as the draw took, so a big profile's Host is not kept busy.
const REST_FACTOR = 4;

let drawn = { pulse: null, at: 0, place: null };
let latest = 0;
let status;

async function draw() {
  const turn = ++latest;
  takeToken();
  const [name, search] = location.hash.replace(/^#\/?/, "").split("?");
  const query = Object.fromEntries(new URLSearchParams(search));
  const [title, page] = name === "trace" ? [query.id, story] : (MENU.get(name) ?? MENU.get(""));
  const place = JSON.stringify([name, { ...query, on: null, all: null }]);
  let content, trouble, pulse;
  try {
    if (!about.machines) Object.assign(about, await view("about"));
    pulse = await view("pulse");
    status = await view("status");
    content = await page(query, status);
  } catch (error) {
    trouble = error;
  }
  if (turn !== latest) return;
  // A page that is already there stays through a break, dimmed, with whatever is being typed on it.
  const isKept = Boolean(trouble) && place === drawn.place;
  const isCutOff = isKept || ["unreachable", "unauthorized"].includes(trouble?.code);
  const main = document.getElementById("page");
  patch(document.getElementById("side"), side(name, isCutOff && trouble));
  if (!isKept) {
    const shown = trouble ? h(".card", empty("This cannot be shown", trouble.message)) : content;
    patch(main, h(".page", { key: name === "trace" ? query.id : name }, status?.paused && paused(name), shown));
    if (!trouble && place !== drawn.place) scrollTo(0, 0);
  }
  main.classList.toggle("cut-off", isKept);
  const waiting = status ? status.open_asks + status.repairs : 0;
  document.title = `${waiting ? `(${number(waiting)}) ` : ""}${title} · botharness`;
  drawn = { pulse: isCutOff ? null : pulse, at: Date.now(), place: trouble && !isKept ? null : place };
}

function side(name, trouble) {
  const waiting = status ? status.open_asks + status.repairs : 0;
  const link = ([page, [title]]) =>
    h("a", { href: href(page), "aria-current": page === name && "page" }, title,
      page === "inbox" && waiting > 0 && h("span.pill", { class: status.repairs ? "bad" : "warn" }, number(waiting)));
  function onsubmit(event) {
    event.preventDefault();
    location.hash = href("trace", { id: new FormData(event.target).get("id").trim().toLowerCase() });
    event.target.reset();
  }
  const [look, words] = trouble
    ? ["bad", trouble.message]
    : !status ? ["bad", "The profile cannot be read"] : status.running ? ["good", "A Host is running"] : ["warn", "No Host is running"];
  return [
    h("a.brand", { href: href("") }, h("img", { src: "icon.svg", alt: "" }), "botharness"),
    h("form", { onsubmit }, h("input", { name: "id", required: true, placeholder: "Trace an id: e12, s7", "aria-label": "Trace an id", autocomplete: "off" })),
    h("nav", [...MENU].map(link)),
    h("footer", h(".lamp", { class: look }, words), about.writable === false && h("div", "Read-only"), h(".text", status?.profile)),
  ];
}

const paused = (name) =>
  h(".card.edged.warn.brief", { key: "paused" },
    h(".row.wrap",
      h("span.grow", "This profile was restored, and is paused. The original may have gone further. Look over its unfinished work and ",
        h("a", { href: href("settings") }, "grants"), " before it runs."),
      name === "settings" && action("Resume", "Resume", {}, "Resumed.", "Let the restored work run, with these grants?")));

async function follow() {
  const began = performance.now();
  if (!document.hidden || Date.now() - drawn.at > AGEING_MS) {
    const pulse = await view("pulse").catch(() => undefined);
    if (pulse === undefined || pulse !== drawn.pulse || Date.now() - drawn.at > AGEING_MS) await draw();
  }
  setTimeout(follow, Math.min(Math.max(PULSE_MS, (performance.now() - began) * REST_FACTOR), 5000));
}

addEventListener("hashchange", draw);
addEventListener("stale", draw);
await draw();
setTimeout(follow, PULSE_MS);
