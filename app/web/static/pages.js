// Every page works without this. It puts times in the reader's zone, and keeps the parts marked data-live fresh.
"use strict";

const every = Number(document.body.dataset.refresh) * 1000;
const HOLD = 1500; // a row must not move from under a pointer that is on its way to it
const LONGEST_HOLD = 6000;
const PATIENCE = 20000;
let pointedAt = -Infinity;
let timer;
let turn = 0;

function localise(root) {
  const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  for (const it of root.querySelectorAll("time")) {
    it.textContent = new Date(it.dateTime).toLocaleString([], { day: "numeric", month: "short", ...clock });
  }
  const ticks = [...root.querySelectorAll("[data-time]")];
  const times = ticks.map((it) => new Date(it.dataset.time));
  const daily = times[1] - times[0] > 864e5;
  ticks.forEach((it, index) => {
    it.textContent = times[index].toLocaleString([], daily ? { day: "numeric", month: "short" } : { weekday: "short", ...clock });
  });
}

function isBeingFilledIn(region) {
  const fields = [...region.querySelectorAll("input:not([type=hidden]), select")];
  return fields.some((it) => it === document.activeElement || (it.selectedIndex ?? it.value));
}

function swapIn(page) {
  localise(page);
  const focused = document.activeElement?.id;
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    for (const it of region.querySelectorAll("details[open]")) page.getElementById(it.id)?.setAttribute("open", "");
    if (!fresh || fresh.isEqualNode(region) || isBeingFilledIn(region)) continue;
    const scrolled = [...region.querySelectorAll(".scrolls")].map((it) => it.scrollLeft);
    region.replaceWith(fresh);
    fresh.querySelectorAll(".scrolls").forEach((it, index) => (it.scrollLeft = scrolled[index] ?? 0));
  }
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

async function refresh(mayWait = true) {
  clearTimeout(timer);
  const mine = ++turn;
  let page = null;
  try {
    const answer = await fetch(location.href, { redirect: "error", headers: { Accept: "text/html" }, signal: AbortSignal.timeout(PATIENCE) });
    if (answer.ok) page = new DOMParser().parseFromString(await answer.text(), "text/html");
  } catch {
    // Said below: an old page must never pass for a current one.
  }
  const began = performance.now();
  while (page && mayWait && performance.now() - pointedAt < HOLD && performance.now() - began < LONGEST_HOLD) {
    await new Promise((resume) => setTimeout(resume, 200));
  }
  if (mine !== turn) return;
  if (page) swapIn(page);
  document.getElementById("frozen").hidden = Boolean(page);
  timer = setTimeout(refresh, every);
}

// So that answering an alert far down the board does not lose one's place.
async function sendInPlace(event) {
  const { target: form, submitter } = event;
  if (!("inPlace" in form.dataset)) return;
  event.preventDefault();
  const body = new URLSearchParams(new FormData(form, submitter));
  const sent = fetch(form.action, { method: "POST", body, redirect: "manual", signal: AbortSignal.timeout(PATIENCE) });
  if ((await sent.catch(() => null))?.type === "opaqueredirect") {
    form.closest("tr")?.querySelector("a").focus({ preventScroll: true });
    return refresh(false);
  }
  // It was refused, or lost: sent plainly, it shows why.
  delete form.dataset.inPlace;
  if (!form.isConnected) document.body.append(form);
  form.requestSubmit(submitter);
}

localise(document);
if (every) {
  timer = setTimeout(refresh, every);
  for (const name of ["pointermove", "pointerdown"]) addEventListener(name, () => (pointedAt = performance.now()));
  document.addEventListener("visibilitychange", () => document.hidden || refresh(false));
  addEventListener("pageshow", (event) => event.persisted && refresh(false));
  addEventListener("submit", sendInPlace);
}
