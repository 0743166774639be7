// Keeps a view up to date. Every view also works without this, as plain links and forms.
"use strict";

const main = document.getElementById("main");
const banner = document.getElementById("connection");
const TYPING_PAUSE = 200;
const PATIENCE = 30_000;
const INCLUDE_INTERVAL = 30_000;
// A slow view is asked for less often, so that an open tab is no load on Redis.
const REST_PER_LOAD_TIME = 10;
const LONGEST_REST = 60_000;

let refreshTimer;
let newestRequest = 0;
// The action whose result this view shows. It leaves the address, so that the URL can be shared.
const doneId = new URLSearchParams(location.search).get("done");

// Changing the page in place

const keyOf = (node) => node.id || node.dataset?.key || "";
const isSameKind = (a, b) => a.nodeName === b.nodeName && keyOf(a) === keyOf(b);
const isAtEnd = (box) => box.scrollHeight - box.scrollTop - box.clientHeight < 8;

// Nodes that stay are never moved or made anew, so they keep their focus, scroll and typed text.
function morphChildren(parent, model) {
  let current = parent.firstChild;
  for (const wanted of [...model.childNodes]) {
    const match = findMatch(current, wanted);
    if (!match) {
      parent.insertBefore(wanted, current);
      followEnds(wanted);
      continue;
    }
    removeUpTo(current, match);
    morph(match, wanted);
    current = match.nextSibling;
  }
  removeUpTo(current, null);
}

// It looks ahead only for a node with a key, so that a blank between two rows displaces no row.
function findMatch(node, wanted) {
  if (!keyOf(wanted)) return node && isSameKind(node, wanted) ? node : null;
  while (node && !isSameKind(node, wanted)) node = node.nextSibling;
  return node;
}

function removeUpTo(node, end) {
  while (node !== end) {
    const next = node.nextSibling;
    node.remove();
    node = next;
  }
}

function morph(node, model) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
    return;
  }
  if (node.matches("[data-include], input, select") || node.isEqualNode(model)) return;
  if (node.matches("details")) model.open = node.open;
  for (const { name } of [...node.attributes]) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const follows = node.matches("[data-follows]") && isAtEnd(node);
  morphChildren(node, model);
  if (follows) node.scrollTop = node.scrollHeight;
}

function followEnds(root) {
  if (root.nodeType !== Node.ELEMENT_NODE) return;
  for (const box of [root, ...root.querySelectorAll("*")]) {
    if (box.matches("[data-follows]")) box.scrollTop = box.scrollHeight;
  }
}

// Refreshing

async function load(url) {
  let response;
  try {
    response = await fetch(url, {
      headers: { "Crond-Refresh": "1" },
      redirect: "manual",
      signal: AbortSignal.timeout(PATIENCE),
    });
  } catch {
    throw new Error("The page's server can't be reached. It is being tried again.");
  }
  if (response.type === "opaqueredirect" || [401, 403].includes(response.status)) {
    throw new Error("You are signed out. Reload the page to sign in.");
  }
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("main")) {
    throw new Error(`The page's server has answered ${response.status}. It is being tried again.`);
  }
  const outage = page.getElementById("outage");
  if (outage && !document.getElementById("outage")) {
    const advice = "Check that it is running. It is being tried again.";
    throw new Error(`Redis can't be reached. ${advice} (${outage.dataset.cause})`);
  }
  return page;
}

function showTrouble(message) {
  const text = message ? `${message} What you see below is out of date.` : "";
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !message;
  document.body.classList.toggle("stale", Boolean(message));
}

async function refresh() {
  clearTimeout(refreshTimer);
  const request = ++newestRequest;
  const startedAt = performance.now();
  const url = new URL(location);
  if (doneId) url.searchParams.set("done", doneId);
  const result = await load(url).catch((error) => error);
  if (request !== newestRequest) return;
  const hasFailed = result instanceof Error;
  showTrouble(hasFailed ? result.message : "");
  if (!hasFailed) {
    morph(main, result.getElementById("main"));
    document.title = result.title;
    startIncludes();
  }
  scheduleRefresh(hasFailed ? 0 : (performance.now() - startedAt) * REST_PER_LOAD_TIME);
}

function scheduleRefresh(leastRest) {
  const interval = Number(main.dataset.refresh) * 1000;
  if (!interval) return;
  refreshTimer = setTimeout(refreshIfWatched, Math.max(interval, Math.min(leastRest, LONGEST_REST)));
}

// New text would undo a selection that someone is about to copy.
function refreshIfWatched() {
  const isSelecting = getSelection().type === "Range" && !document.activeElement.matches("input");
  if (document.hidden || isSelecting) scheduleRefresh(0);
  else refresh();
}

// A part that is slow to make, which comes from a view of its own.
const included = new WeakSet();

function startIncludes() {
  for (const part of main.querySelectorAll("[data-include]")) {
    if (!included.has(part)) include(part);
    included.add(part);
  }
}

async function include(part) {
  const page = document.hidden ? null : await load(part.dataset.include).catch(() => null);
  const model = page?.getElementById(part.id);
  if (model) morphChildren(part, model);
  if (part.isConnected) setTimeout(include, model ? INCLUDE_INTERVAL : 2000, part);
}

// Forms

let typingTimer;

function applyLiveForm(form) {
  const filled = [...new FormData(form)].filter(([, value]) => value);
  const url = new URL(form.action);
  url.search = new URLSearchParams(filled);
  history.replaceState(null, "", url);
  refresh();
}

document.addEventListener("input", ({ target: { form } }) => {
  if (form?.matches("[data-live]")) {
    clearTimeout(typingTimer);
    typingTimer = setTimeout(applyLiveForm, TYPING_PAUSE, form);
  }
  // The button that says yes must not stand beside a range that it would not send.
  if (form?.matches("[data-outdates-question]")) main.querySelector("form[method=post]")?.remove();
});

document.addEventListener("keydown", (event) => {
  const search = main.querySelector("[type=search]");
  if (search && event.key === "/" && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});

document.addEventListener("visibilitychange", () => {
  if (!document.hidden && Number(main.dataset.refresh)) refresh();
});

function offerOwnZone() {
  const button = document.getElementById("own-zone");
  if (!button) return;
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  button.search += `&zone=${encodeURIComponent(zone)}`;
  button.textContent = `Use ${zone}`;
  button.hidden = false;
}

if (doneId) {
  const url = new URL(location);
  url.searchParams.delete("done");
  history.replaceState(null, "", url);
}
offerOwnZone();
followEnds(main);
startIncludes();
scheduleRefresh(0);
