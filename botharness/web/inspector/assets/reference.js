// The pages about the profile as a whole: its machines, its token use and its settings.

import { about, actor, change, setActor, view } from "./api.js";
import { diagram } from "./diagram.js";
import { h } from "./dom.js";
import { action, card, empty, form, heading, href, number, storyLink, table } from "./parts.js";

export async function machines(query) {
  const census = await view("census");
  const machine = about.machines.find(({ name }) => name === query.name) ?? about.machines[0];
  const tab = ({ name }) => h("a.tab", { href: href("machines", { name }), "aria-current": name === machine.name && "true" }, name);
  return [
    heading("Machines", h("p", "Drawn from the declarations that run. Each count is how many are in that state now.")),
    h("nav.tabs", about.machines.map(tab)),
    h(".card", h("p.muted", machine.summary), diagram(machine.name, { counts: census[machine.name] })),
  ];
}

export async function tokens() {
  const use = await view("tokens");
  const sum = (each) => each.input_tokens + each.output_tokens;
  const bars = (title, rows) =>
    card(title, table(["", "", "In", "Out"], rows.map((each) =>
      h("tr",
        h("td.wide", h(".clip", each.id && [storyLink(each.id), " "], each.name)),
        h("td", h("progress", { max: sum(rows[0]) || 1, value: sum(each), "aria-label": "Share of the largest" })),
        h("td.figure", number(each.input_tokens)),
        h("td.figure", number(each.output_tokens))))));
  return h(".stack.narrow",
    heading("Tokens"),
    use.bots.length
      ? [bars("By bot", use.bots), bars("The costliest messages", use.roots), bars("The costliest Sessions", use.sessions)]
      : h(".card", empty("No tokens have been used", "An engine that runs a model reports them for each request.")));
}

export async function settings(query, status) {
  const grants = await view("grants");
  const rights = (each) =>
    ["read", each.write && "write", each.shell && (each.unconfined_shell ? "unconfined shell" : "shell"), each.network && "network"].filter(Boolean).join(", ");
  const only = (each) => (each.conversation ? `, only in ${grants.titles[each.conversation]}` : "");
  const rows = [
    ...grants.workspaces.map((each) => [each.id, each.bot, rights(each) + only(each), each.folder]),
    ...grants.services.map((each) => [each.id, each.bot, "write first", each.channel]),
    ...grants.memories.map((each) => [null, each.bot, "use Memory", each.folder]),
    ...grants.allowed.map((each) => [null, each.account, `hear the ${each.kind}`, each.id]),
  ];
  const grant = ([id, whose, may, where]) =>
    h("tr", { key: id }, h("td.id", id), h("td", h(".clip.name", whose)), h("td", may), h("td.wide.text", where),
      h("td", id && action("Revoke", "Revoke", { grant_id: id }, `Revoked ${id}.`, `Revoke ${id}?`)));
  const limit = status.assignment_limit;
  return h(".stack.narrow",
    heading("Settings"),
    card("Assignment Concurrency Limit",
      h("p.muted", "How many Assignments may work at once, across all bots. It applies from the next admission, and cancels nothing."),
      form(`limit ${limit}`, (given) => change("Configure", { assignment_limit: Number(given.limit) }, `The limit is ${given.limit}.`),
        h("input", { name: "limit", type: "number", min: 1, max: 32, required: true, value: limit, "aria-label": "Assignment Concurrency Limit" }),
        h("button.primary", "Save")) || h("strong.large", limit)),
    about.writable && card("Your name",
      h("p.muted", "The sender of your messages and answers, and the actor in the audit trail. This browser keeps it."),
      h("input", { value: actor(), maxlength: 200, "aria-label": "Your name", onchange: (event) => setActor(event.target.value) })),
    card("Grants", rows.length ? table(["Grant", "Whose", "May", "Where", ""], rows.map(grant)) : empty("Nothing is granted")));
}
