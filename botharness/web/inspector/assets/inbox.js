// The Human Inbox: repairs to decide, and asks to answer.

import { view } from "./api.js";
import { h } from "./dom.js";
import { action, ago, answerBox, counted, empty, heading, pager, pill, storyLink } from "./parts.js";

export async function inbox(query, status) {
  const [asks, repairs] = await Promise.all([view("asks", query), view("repairs")]);
  return h(".stack.narrow",
    heading("Inbox", h("p", "What waits for a Human. Looking at it tells no bot that it was seen.")),
    repairs.length > 0 && h("h2.label", { key: "repairs" }, counted(status.repairs, "repair")),
    repairs.map(repair),
    asks.items.length > 0 && h("h2.label", { key: "asks" }, counted(status.open_asks, "open ask")),
    asks.items.map(ask),
    !repairs.length && !asks.items.length && h(".card", empty("Nothing waits for you", "Asks and repairs appear here as they arise.")),
    pager("inbox", query, asks.cursor));
}

const ask = (each) =>
  h("article.card.edged.warn", { key: each.id },
    h(".row", storyLink(each.id), h("span.grow.clip.muted", `${each.bot} · `, storyLink(each.session_id), ` ${each.purpose}`), ago(each.at)),
    h(".clip.small", "For ", h("strong", each.requester_name), each.conversation && h("span.muted", ` · ${each.conversation}`)),
    h("p.text.large", each.text),
    answerBox(each.id));

const repair = (each) =>
  h("article.card.edged.bad", { key: each.id },
    h(".row", storyLink(each.id), pill(each.kind), h("span.grow.clip.muted", `${each.bot} · about `, storyLink(each.event_id))),
    h("p.text", each.text),
    h(".row",
      action("Retry", "Retry", { repair_id: each.id }, `${each.id} is tried again.`),
      action("Dismiss", "Dismiss", { repair_id: each.id }, `Dismissed ${each.id}.`, `Give up on ${each.id}? This cannot be undone.`)));
