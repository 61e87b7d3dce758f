// The server, and who the reader is. The token comes once in the link's fragment, and is kept for this origin alone.

export class Refusal extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/** What never changes while a server runs: `writable`, `user` and `machines`. */
export const about = {};

export const actor = () => localStorage.getItem("actor") || about.user;
export const setActor = (name) => localStorage.setItem("actor", name.trim());

export function takeToken() {
  if (location.hash.startsWith("#token=")) {
    localStorage.setItem("token", location.hash.slice("#token=".length));
    history.replaceState(null, "", "#/");
  }
}

async function request(path, options = {}) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}`, "Content-Type": "application/json" };
  let response;
  try {
    response = await fetch(`api/${path}`, { ...options, headers });
  } catch {
    throw new Refusal({ code: "unreachable", message: "The inspector's server does not answer." });
  }
  const body = await response.json().catch(() => ({ code: "failed", message: "The server failed. See its log." }));
  if (!response.ok) throw new Refusal(body);
  return body;
}

export const search = (query) => new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
export const view = (name, query = {}) => request(`${name}?${search(query)}`);

/** Ask for a change, and say how it went. Resolves to its result, or to null if it was refused. */
export async function change(name, values, done) {
  try {
    const body = JSON.stringify({ actor: actor(), ...values });
    const result = await request(`changes/${name}`, { method: "POST", body });
    if (done) toast(done, "good");
    return result;
  } catch (error) {
    toast(error.message, "bad");
    return null;
  } finally {
    dispatchEvent(new Event("stale"));
  }
}

let hiding;

function toast(text, tone) {
  const element = Object.assign(document.getElementById("toast"), { textContent: text, className: tone, hidden: false });
  clearTimeout(hiding);
  hiding = setTimeout(() => (element.hidden = true), tone === "bad" ? 9000 : 3000);
}
