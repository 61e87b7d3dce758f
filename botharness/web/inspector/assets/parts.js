// What several pages show.

import { about, change, search } from "./api.js";
import { h } from "./dom.js";

const TONES = {
  good: "completed answered handled entered accepted",
  live: "starting running in-step between-steps sending answering delivering observed in-flight progress",
  warn: "open blocked waiting-human stopping aborting queued retrying deferred stranded interrupted ask",
  bad: "error failed refused uncertain needs-repair halted unknown-outcome delivery-failed loop-limit undelivered",
};

export const tone = (state) => Object.keys(TONES).find((name) => TONES[name].split(" ").includes(state));
export const pill = (state, text = state) => h("span.pill", { class: tone(state) }, text);
export const number = (count) => count.toLocaleString("en");
export const counted = (count, word) => `${number(count)} ${word}${count === 1 ? "" : "s"}`;
export const href = (page, query = {}) => `#/${page}${search(query) && "?"}${search(query)}`;
export const storyLink = (id, ...text) => h("a", { href: href("trace", { id }), class: !text.length && "id" }, text.length ? text : id);
export const empty = (title, ...advice) => h(".empty", h("strong", title), h("p", advice));
export const heading = (title, ...rest) => h("header", h("h1", title), rest);
export const card = (title, ...body) => h("section.card", { key: title }, h("h2", title), body);

export function ago(at) {
  const seconds = Math.max(Date.now() / 1000 - at, 0);
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([least]) => seconds >= least) ?? [];
  return h("time", { title: new Date(at * 1000).toLocaleString() }, size ? `${Math.floor(seconds / size)} ${unit} ago` : "just now");
}

export function table(heads, rows) {
  return h(".scroll", h("table", h("thead", h("tr", heads.map((head) => h("th", head)))), h("tbody", rows)));
}

/** Links to the first page and the next. `name` is the query's cursor. */
export function pager(page, query, cursor, { name = "cursor", first = "First page", next = "Next page" } = {}) {
  const link = (to, text) => h("a.button", { href: href(page, { ...query, [name]: to }) }, text);
  return (query[name] || cursor) && h(".pager", query[name] && link(null, first), cursor && link(cursor, next));
}

/** A form that is sent once at a time, and emptied only if `send` succeeds, so that a refusal loses no text. */
export function form(key, send, ...fields) {
  async function onsubmit(event) {
    event.preventDefault();
    const element = event.currentTarget;
    if (element.isSending) return;
    element.isSending = true;
    if (await send(Object.fromEntries(new FormData(element)))) element.reset();
    element.isSending = false;
  }
  return about.writable && h("form", { key, onsubmit }, fields);
}

export function composer(key, label, button, send) {
  function onkeydown(event) {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
      event.preventDefault();
      event.target.form.requestSubmit();
    }
  }
  const box = h("textarea", { name: "text", rows: 1, required: true, placeholder: label, "aria-label": label, onkeydown });
  return form(key, send, box, h("button.primary", button));
}

export const answerBox = (id) =>
  composer(id, "Your answer", "Answer", ({ text }) => change("Answer", { ask_id: id, text }, `Answered ${id}.`));

/** A button for a change. With `sure`, it asks that first. */
export function action(text, name, values, done, sure) {
  const onclick = () => (!sure || confirm(sure)) && change(name, values, done);
  return about.writable && h("button", { type: "button", onclick, class: sure && "danger" }, text);
}

export function subagentTree(subagents, parent = null) {
  const isShown = (id) => subagents.some((each) => each.id === id);
  const children = subagents.filter((each) => (isShown(each.parent_id) ? each.parent_id : null) === parent);
  const branch = (each) =>
    h("li", { key: each.id },
      h(".row", h("span.role", "Subagent"), h("span.grow.clip", each.label || each.id), pill(each.running ? "running" : "at rest")),
      subagentTree(subagents, each.id));
  return children.length > 0 && h("ul.tree", children.map(branch));
}
