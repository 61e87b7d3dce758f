// Conversations, and the DM box.

import { about, actor, change, view } from "./api.js";
import { h } from "./dom.js";
import { ago, composer, empty, heading, href, pager, storyLink } from "./parts.js";

export async function conversations(query, status) {
  const list = await view("conversations", query);
  const isChosen = query.id || query.to;
  const { id, to } = isChosen ? query : list.items[0] ? { id: list.items[0].id } : { to: status.bots[0]?.name };
  // The choice goes into the address, or a message elsewhere would swap the conversation under a draft.
  if (!isChosen && location.hash === href("conversations")) {
    history.replaceState(null, "", href("conversations", { id, to }));
  }
  const { about: place, page } = await view("messages", { ...(id ? { id } : { bot: to, human: actor() }), cursor: query.cursor });
  const bot = place ? place.human === actor() && place.bot : to;
  const entry = (each) =>
    h("a.entry", { key: each.id, href: href("conversations", { id: each.id, list: query.list }), "aria-current": each.id === place?.id && "true" },
      h(".row", h("strong.grow.clip", each.title), each.at && ago(each.at)),
      h(".clip.muted", each.preview || "No messages"));
  const onchange = (event) => (location.hash = href("conversations", { to: event.target.value }));
  const names = status.bots.map(({ name }) => h("option", { key: name, value: name }, name));
  return [
    heading("Conversations"),
    h(".card.flush.talk",
      h("nav",
        about.writable && names.length > 0 &&
          h("select", { key: location.hash, "aria-label": "Write to a bot", onchange }, h("option", { value: "" }, "Write to a bot…"), names),
        list.items.map(entry),
        pager("conversations", query, list.cursor, { name: "list", first: "Latest", next: "More" })),
      h("section", { key: bot || place?.id },
        (place || to) && h("h2.clip", place?.title ?? `${to} and ${actor()}`),
        // The column is reversed, so that it stays at its newest line as more arrive.
        h(".lines",
          page.items.length ? page.items.toReversed().map(line) : empty("No messages yet"),
          pager("conversations", { ...query, id: place?.id }, page.cursor, { first: "Latest", next: "Earlier" })),
        bot
          ? composer("dm", `Message ${bot} as ${actor()}`, "Send", ({ text }) => change("Say", { bot, text }))
          : about.writable && place?.bot && h("a.foot", { href: href("conversations", { to: place.bot }) }, `Write to ${place.bot} as ${actor()}`))),
  ];
}

const line = (each) =>
  h(".bubble", { key: each.id, class: each.actor_kind },
    h(".row.small", h("strong.clip", each.sender), ago(each.at), storyLink(each.id), each.revised === "edit" && h("span.muted", "edited")),
    each.revised === "recall" ? h("p.muted", "Recalled") : h("p.text", each.text),
    each.attachments.map((name) => h("span.pill", name)));
