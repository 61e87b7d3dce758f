// The first page: what needs a Human, what each bot owns, and what was said last.

import { view } from "./api.js";
import { diagram } from "./diagram.js";
import { h } from "./dom.js";
import { ago, card, empty, heading, href, number, pill, storyLink, subagentTree } from "./parts.js";

export async function overview(query, status) {
  const [tree, recent, census] = await Promise.all([view("tree"), view("recent"), view("census")]);
  const total = (counts) => Object.values(counts).reduce((sum, count) => sum + count, 0);
  const bots = status.bots.filter((bot) => Object.hasOwn(tree, bot.name));
  return [
    heading("Overview"),
    h(".tiles",
      tile("Open asks", number(status.open_asks), href("inbox"), status.open_asks && "warn"),
      tile("Repairs", number(status.repairs), href("inbox"), status.repairs && "bad"),
      tile("Slots held", `${status.slots_held} of ${status.assignment_limit}`, href("settings"), status.slots_held && "live"),
      tile("Assignments", number(total(census.liveness)), href("assignments", { history: 1 })),
      tile("Queued to send", number(status.unsent), href("machines", { name: "outbox" }))),
    h(".columns",
      h(".stack",
        bots.map((bot) => owned(bot, tree[bot.name], total(bot.assignments))),
        bots.length < status.bots.length && h("p.muted", `And ${status.bots.length - bots.length} more bots. Find theirs under Assignments.`),
        !bots.length && h(".card", empty("No bots yet", "Add one with ", h("code", 'await host.add_bot("ada")'), ", and it appears here."))),
      h(".stack",
        card("Assignments by liveness", diagram("liveness", { counts: census.liveness })),
        card("Latest", recent.length ? h("ul.feed", recent.map(said)) : empty("Nothing has been said yet")))),
  ];
}

const tile = (name, value, to, look) => h("a.tile", { href: to, class: look || null }, h("span", name), h("strong", value));

function owned(bot, branches, unfinished) {
  const assignment = ({ assignment: row, subagents }) =>
    h("li", { key: row.session_id },
      h(".row", storyLink(row.session_id), h("span.grow.clip", storyLink(row.session_id, row.purpose)), row.ask_id && pill("ask", "asks"), pill(row.liveness)),
      subagentTree(subagents));
  return h("section.card", { key: bot.name },
    h(".row", h("h2.grow.clip", bot.name), h("span.muted.small", `Scope: ${bot.scope}`), h("a.small", { href: href("conversations", { to: bot.name }) }, "Message")),
    h("ul.tree",
      h("li", { key: "orchestrator" },
        h(".row", bot.session_id && storyLink(bot.session_id),
          h("span.grow", bot.scope === "shared" || bot.root_id ? "Orchestrator" : "Orchestrators", bot.root_id && [h("span.muted", " working on "), storyLink(bot.root_id)]),
          pill(bot.orchestrator)),
        (bot.open_turns > 1 || bot.queued_turns > 0) && h(".muted.small", `Turns: ${number(bot.open_turns)} running, ${number(bot.queued_turns)} queued`),
        bot.inbox.map((waiting) => h(".muted.small", `Inbox: ${number(waiting.count)} ${waiting.why}`))),
      branches.map(assignment),
      unfinished > branches.length &&
        h("li", { key: "more" }, h(".row", h("a", { href: href("assignments", { bot: bot.name }) }, `${number(unfinished - branches.length)} more unfinished`)))));
}

const said = (line) =>
  h("li", { key: line.id },
    h(".row", storyLink(line.id), h("span.grow.clip.muted", `${line.sender.name} → ${line.recipient.name} · ${line.kind}`), ago(line.at)),
    h(".clip", line.text || line.label));
