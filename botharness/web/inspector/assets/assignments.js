// The Assignment Directory, across bots.

import { view } from "./api.js";
import { h } from "./dom.js";
import { ago, empty, heading, href, number, pager, pill, storyLink, table } from "./parts.js";

const STATES = ["starting", "running", "idle", "error", "stopping", "stopped"];

export async function assignments(query, status) {
  const [page, census] = await Promise.all([view("assignments", query), view("census")]);
  const { bot } = query;
  const tab = (text, filter, count) => {
    const isChosen = filter.liveness === query.liveness && !filter.history === !query.history;
    return h("a.tab", { href: href("assignments", { bot, ...filter }), "aria-current": isChosen && "true" }, text, !bot && count > 0 && h("span.muted", ` ${number(count)}`));
  };
  const onchange = (event) => (location.hash = href("assignments", { ...query, bot: event.target.value, cursor: null }));
  const option = (name, text = name) => h("option", { key: name, value: name, selected: name === (bot ?? "") }, text);
  return [
    heading("Assignments"),
    h(".row.wrap",
      h("nav.tabs.grow", tab("unfinished", {}), tab("all", { history: 1 }), STATES.map((liveness) => tab(liveness, { liveness }, census.liveness[liveness]))),
      h("select", { key: bot ?? "", "aria-label": "Bot", onchange }, option("", "All bots"), status.bots.map(({ name }) => option(name)))),
    h(".card.flush",
      page.items.length
        ? table(["Session", "Bot", "Purpose", "Liveness", "Latest report", "Tokens", "Updated"], page.items.map(row))
        : empty("No such Assignment", "An Orchestrator makes one for each piece of work that it hands off.")),
    pager("assignments", query, page.cursor),
  ];
}

function row(each) {
  const { latest_report: report, activity } = each;
  const tokens = activity.input_tokens + activity.output_tokens;
  return h("tr", { key: each.session_id },
    h("td", storyLink(each.session_id)),
    h("td", h(".clip.name", each.bot)),
    h("td.wide", h(".clip", storyLink(each.session_id, each.purpose))),
    h("td", pill(each.liveness)),
    h("td.wide", report && h(".row", each.ask_id ? pill("ask", "asks") : pill(report.state), h("span.clip", report.preview))),
    h("td.muted", tokens ? number(tokens) : "–"),
    h("td", ago(each.updated_at)));
}
