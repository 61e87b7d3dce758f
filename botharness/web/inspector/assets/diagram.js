// A machine's shipped SVG, with counts on its states or one row's path lit.

import { about } from "./api.js";
import { h } from "./dom.js";
import { number, tone } from "./parts.js";

const SVG = "http://www.w3.org/2000/svg";
// The only markup that the page ever parses is these drawings, which come from the package and not from a profile.
const policy = globalThis.trustedTypes?.createPolicy("drawings", { createHTML: (text) => text });
const parsed = new Map();

function drawing(machine) {
  if (!parsed.has(machine.name)) {
    const svg = new DOMParser().parseFromString(policy?.createHTML(machine.svg) ?? machine.svg, "image/svg+xml").documentElement;
    for (const extra of svg.querySelectorAll("title, .graph > polygon")) extra.remove();
    for (const link of svg.querySelectorAll("a")) link.replaceWith(...link.childNodes);
    const [, , width, height] = svg.getAttribute("viewBox").split(" ").map(Number);
    for (const [name, value] of Object.entries({ width: width * 1.25, height: height * 1.25, role: "img", "aria-label": `The ${machine.name} machine` })) {
      svg.setAttribute(name, value);
    }
    parsed.set(machine.name, svg);
  }
  return document.importNode(parsed.get(machine.name), true);
}

function shape(tag, attributes, ...children) {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function badge(node, state, count, look) {
  const numbers = node.querySelector("path").getAttribute("d").match(/-?[\d.]+/g).map(Number);
  const right = Math.max(...numbers.filter((_, n) => n % 2 === 0));
  const top = Math.min(...numbers.filter((_, n) => n % 2 === 1));
  const text = number(count);
  const width = Math.max(20, 10 + text.length * 6.4);
  const x = right - width + 10;
  return shape("g", { class: `count ${look ?? ""}`, "data-key": state },
    shape("rect", { x, y: top - 11, width, height: 19, rx: 9.5 }),
    shape("text", { x: x + width / 2, y: top + 2.5, "text-anchor": "middle" }, text));
}

/** `counts` is by state. `path` is `{moves, state}`: one row's transitions, and where it stands now. */
export function diagram(name, { counts = {}, path } = {}) {
  const machine = about.machines.find((each) => each.name === name);
  const svg = drawing(machine);
  const mark = (id, look) => svg.getElementById(id)?.classList.add(look);
  for (const [state, id] of Object.entries(machine.states)) {
    const node = svg.getElementById(id);
    const isFinal = machine.final.includes(state);
    node?.classList.add("state", isFinal ? "final" : "open");
    if (node && counts[state]) {
      node.classList.add("held");
      // It goes last in the drawing, so that no arrow crosses it.
      node.parentNode.append(badge(node, state, counts[state], isFinal ? "final" : tone(state)));
    }
  }
  for (const move of path?.moves ?? []) {
    const id = machine.moves[`${move.source} ${move.trigger} ${move.dest}`];
    for (const each of [id, machine.states[move.source], machine.states[move.dest]]) mark(each, "lit");
    // An edge from many states is a row on its destination's tag.
    const tag = `${machine.states[move.dest]}-tag`;
    if (svg.getElementById(id)?.parentNode.id === tag) for (const each of [tag, `${tag}-line`]) mark(each, "lit");
  }
  if (path) for (const look of ["lit", "current"]) mark(machine.states[path.state], look);
  return h(".diagram", { key: name, class: path && "traced" }, svg);
}
