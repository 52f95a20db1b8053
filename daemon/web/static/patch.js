// Brings a part of the page up to date in place, so that focus, scrolling and unfolded lists are not disturbed.

// Children are matched by their kind and id, and then in order.
const keyOf = (node) => `${node.nodeName} ${node.getAttribute?.("id") ?? ""}`;
const isReadersChoice = (element, name) => name === "open" && element.nodeName === "DETAILS";

export function patch(shown, fresh) {
  if (shown.isEqualNode(fresh) || shown.hasAttribute?.("data-held")) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === shown.getAttribute(name) || isReadersChoice(shown, name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const unmatched = new Map();
  for (const child of [...shown.childNodes].reverse()) {
    const key = keyOf(child);
    if (!unmatched.has(key)) unmatched.set(key, []);
    unmatched.get(key).push(child);
  }
  const children = [...fresh.childNodes].map((child) => {
    const match = unmatched.get(keyOf(child))?.pop();
    if (match) patch(match, child);
    return match ?? child;
  });
  for (const child of [...unmatched.values()].flat()) child.remove();
  let next = shown.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else shown.insertBefore(child, next);
  }
}
