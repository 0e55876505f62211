// Fetches the page again and changes only what differs, so that scrolling, open logs, zoom, typing and selections survive.
"use strict";

(() => {
  const live = document.getElementById("live");
  const offline = document.getElementById("offline");
  const PATIENCE_MS = 30000;
  // What the reader has done to an element, and the daemon does not know of.
  const READERS = ["open", "inert"];
  let timer;
  let latest = 0;

  function merge(old, fresh) {
    if (old.isEqualNode(fresh) || old.nodeName === "INPUT") return;
    if (old.nodeType !== Node.ELEMENT_NODE) {
      // Added to where it has only grown, as a log does, which keeps a selection in it.
      if (fresh.data.startsWith(old.data)) old.appendData(fresh.data.slice(old.length));
      else old.data = fresh.data;
    } else if (old.dataset.figure) {
      if (old.dataset.figure === fresh.dataset.figure) return;
      old.dataset.figure = fresh.dataset.figure;
      plots.show(old);
    } else {
      for (const name of old.getAttributeNames()) {
        if (!READERS.includes(name) && !fresh.hasAttribute(name)) old.removeAttribute(name);
      }
      for (const { name, value } of fresh.attributes) {
        if (!READERS.includes(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
      }
      mergeChildren(old, fresh);
    }
  }

  // Children are paired by id, or else in order among those of their kind.
  function mergeChildren(old, fresh) {
    const kind = (node) => `${node.nodeName} ${node.id ?? ""} ${Boolean(node.dataset?.figure)}`;
    const spare = new Map();
    for (const node of old.childNodes) {
      if (!spare.has(kind(node))) spare.set(kind(node), []);
      spare.get(kind(node)).push(node);
    }
    const wanted = [...fresh.childNodes].map((child) => {
      const match = spare.get(kind(child))?.shift();
      if (match) merge(match, child);
      return match ?? child;
    });
    for (const node of [...spare.values()].flat()) node.remove();
    let next = old.firstChild;
    for (const node of wanted) {
      if (node === next) next = next.nextSibling;
      else old.insertBefore(node, next);
    }
  }

  // The browser holds the top of the screen still, but a reader who has opened a log is looking at that.
  function holdingStill(change) {
    const top = (element) => element.getBoundingClientRect().top;
    const opened = [...live.querySelectorAll("details[open]")].find((each) => top(each) > 0 && top(each) < innerHeight);
    const before = opened && top(opened);
    change();
    if (opened?.isConnected) scrollBy(0, top(opened) - before);
  }

  async function refresh() {
    const turn = ++latest;
    clearTimeout(timer);
    try {
      const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      if (turn !== latest) return;
      const scripts = (of) => [...of.scripts].map((script) => script.getAttribute("src")).join();
      const fresh = page.getElementById("live");
      offline.hidden = fresh !== null;
      // Other scripts mean an upgrade, or that the page has gained its first plot or lost its last.
      if (fresh && scripts(page) !== scripts(document)) return location.reload();
      if (fresh) holdingStill(() => merge(live, fresh));
      document.querySelectorAll("[data-figure]:empty").forEach((plot) => plots.show(plot));
    } catch {
      offline.hidden = false;
    }
    if (turn === latest) later();
  }

  function later() {
    const due = () => (document.hidden ? later() : refresh());
    timer = setTimeout(due, 1000 * live.dataset.refreshSeconds);
  }

  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  document.addEventListener("acted", refresh);
  document.addEventListener("input", ({ target }) => {
    if (target.form?.id !== "search") return;
    history.replaceState(null, "", `${location.href.split(/[?#]/)[0]}?${new URLSearchParams(new FormData(target.form))}`);
    clearTimeout(timer);
    timer = setTimeout(refresh, 150);
  });
  later();
})();
