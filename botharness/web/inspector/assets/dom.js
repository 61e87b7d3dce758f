// Elements from values. A string only ever becomes a text node, so nothing stored can be read as markup.

/** `h("a.chip", {href}, "text")`. Attributes that are false or null are left out; `key` names an element for `patch`. */
export function h(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag || "div");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  if (attributes.class) classes.push(attributes.class);
  for (const [name, value] of Object.entries({ ...attributes, class: classes.join(" ") || null })) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name === "key" ? "data-key" : name, value === true ? "" : value);
  }
  element.append(...present(rest));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child !== false && child != null && child !== "");
const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

/** Make `parent` hold `children`, keeping the elements it can, so that a draft, the focus and the scroll survive. */
export function patch(parent, children) {
  const spare = Map.groupBy([...parent.childNodes], identity);
  const pairs = present([children]).map((wanted) => [wanted, spare.get(identity(wanted))?.shift()]);
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const [wanted, kept] of pairs) {
    if (kept) update(kept, wanted);
    if (kept && kept === next) next = next.nextSibling;
    else parent.insertBefore(kept ?? wanted, next);
  }
}

function update(kept, wanted) {
  if (kept.nodeType !== Node.ELEMENT_NODE) {
    if (kept.nodeValue !== wanted.nodeValue) kept.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of kept.getAttributeNames()) if (!wanted.hasAttribute(name)) kept.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (kept.getAttribute(name) !== value) kept.setAttribute(name, value);
  for (const handler of ["onclick", "onsubmit", "onchange", "onkeydown"]) kept[handler] = wanted[handler];
  patch(kept, [...wanted.childNodes]);
}
