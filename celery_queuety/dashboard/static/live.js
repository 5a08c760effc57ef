// Keeps a page current: fetches it again every data-refresh seconds, and changes only what differs,
// so that focus, selections and opened details stay as they are.

const main = document.querySelector("main");
const stale = document.querySelector("#stale");
const REST = 5; // a slow page waits this many times its own cost before it asks again
const TIMEOUT = 30_000;

const identity = (node) => `${node.nodeName} ${node.id ?? ""}`;

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const wanted = [...fresh.childNodes];
  const identities = new Set(wanted.map(identity));
  for (const child of [...old.childNodes]) {
    if (!identities.has(identity(child))) child.remove();
  }
  wanted.forEach((child, position) => {
    const present = old.childNodes[position] ?? null;
    if (present && identity(present) === identity(child)) update(present, child);
    else old.insertBefore(child, present);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT), redirect: "error" });
  if (response.status === 503 && main.querySelector("#problem")) return;
  if (!response.ok && response.status !== 404) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  update(main, page.querySelector("main"));
  document.title = page.title;
}

let cost = 0;
while (main.dataset.refresh) {
  await new Promise((resolve) => setTimeout(resolve, Math.max(main.dataset.refresh * 1000, REST * cost)));
  if (document.hidden) continue;
  const began = performance.now();
  stale.hidden = await refresh().then(() => true, () => false);
  cost = stale.hidden ? performance.now() - began : 0;
}
