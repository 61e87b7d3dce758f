// One story: its timeline, beside the path that one of its rows took through its machine.

import { about, view } from "./api.js";
import { diagram } from "./diagram.js";
import { h } from "./dom.js";
import { action, answerBox, card, counted, href, number, pill, storyLink, subagentTree, tone } from "./parts.js";

const MAX_CHIPS = 24;

export async function story(query) {
  const told = await view("trace", query);
  const { subjects, assignment, tokens } = told;
  const chosen =
    subjects.find((each) => each.id === (query.on ?? told.id)) ?? subjects.find((each) => each.event_id === told.id) ?? subjects[0];
  const isChosen = (line) => line.subject_id === chosen?.id;
  const lines = told.lines.filter((line) => query.all || !line.routine || (isChosen(line) && line.source !== line.dest));
  const hidden = told.lines.length - lines.length;
  const chip = (each) =>
    h("a.tab", { key: each.id, href: href("trace", { ...query, on: each.id }), "aria-current": each === chosen && "true" }, `${each.machine} `, h("span.id", each.id));
  return [
    h("header",
      h(".row.wrap",
        h("span.id.large", told.id), pill(told.kind), assignment && pill(assignment.liveness),
        h("span.grow.muted", [
          assignment && `${assignment.bot} · ${counted(assignment.activity.turns, "turn")}`,
          assignment?.continuity_key && `key ${assignment.continuity_key}`,
          assignment?.model,
          tokens.input_tokens + tokens.output_tokens > 0 && `${number(tokens.input_tokens)} tokens in and ${number(tokens.output_tokens)} out for the whole story`,
        ].filter(Boolean).join(" · ")),
        assignment && !assignment.liveness.startsWith("stop") &&
          action("Stop", "Stop", { session_id: told.id }, `Stopping ${told.id}.`, `Stop ${told.id} for good?`)),
      h("h1.text", { class: told.text.length > 200 && "long" }, told.text)),
    h(".columns",
      h(".stack",
        subjects.filter((each) => each.awaits).slice(0, MAX_CHIPS).map(waiting),
        told.subagents.length > 0 && card("Subagents", subagentTree(told.subagents)),
        card("Timeline",
          told.cut && h("p.muted", "The story is longer than this. Open one of its messages to see that part."),
          h("ol.timeline", lines.map((line) => step(line, told, query, isChosen(line)))),
          (hidden > 0 || query.all) &&
            h("a.small", { href: href("trace", { ...query, all: query.all ? null : 1 }) }, query.all ? "Hide routine transitions" : `Show ${counted(hidden, "routine transition")}`))),
      chosen &&
        h(".stack.sticky",
          card("Path",
            h("nav.tabs.small", subjects.filter((each, n) => n < MAX_CHIPS || each === chosen).map(chip)),
            // No drawing is shipped for an application's own machine.
            about.machines.some((each) => each.name === chosen.machine) &&
              diagram(chosen.machine, { path: { moves: told.lines.filter(isChosen), state: chosen.state } })))),
  ];
}

const waiting = (subject) =>
  h(".card.edged.brief", { key: subject.id, class: tone(subject.state) },
    h(".row", storyLink(subject.id), h("span.grow.text", `${subject.machine}: ${subject.awaits}`, subject.reason && ` (${subject.reason})`), pill(subject.state)),
    subject.machine === "ask" && subject.state === "open" && answerBox(subject.id));

function step(line, told, query, isChosen) {
  const when = h("time", { title: new Date(line.at * 1000).toLocaleString() }, since(line.at - told.lines[0].at));
  if (line.machine) {
    return h("li.moved", { key: line.seq, class: isChosen && "chosen" }, when,
      h("a", { href: href("trace", { ...query, on: line.subject_id }) },
        h("span.id", line.subject_id), ` ${line.machine} `,
        h("b", { class: tone(line.dest) === "bad" && "bad" }, line.source === line.dest ? `↻ ${line.dest}` : `${line.source} → ${line.dest}`),
        ` on ${line.trigger}`));
  }
  return h("li.said", { key: line.seq, class: tone(line.kind) ?? tone(line.label) }, when,
    h("div",
      h(".row.wrap", h("strong.clip", `${line.sender.name} → ${line.recipient.name}`), pill(line.kind), line.label && h("span.muted.small", line.label), storyLink(line.id)),
      line.text && h("p.text", line.text)));
}

function since(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([least]) => seconds >= least) ?? [];
  return size ? `+${(seconds / size).toFixed(1)} ${unit}` : `+${Math.max(Math.round(seconds * 1000), 0)} ms`;
}
