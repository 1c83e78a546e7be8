// Every page works without this. It puts times in the reader's zone, keeps the parts marked data-live fresh, sends the
// forms marked data-in-place without leaving the page, and fits the board to its screen.
"use strict";

// Times are in milliseconds.
const REFRESH_EVERY = Number(document.body.dataset.refresh) * 1000;
const DAY = 24 * 60 * 60 * 1000;
const REQUEST_TIMEOUT = 20000;
const HOLD_AFTER_POINTING = 1500; // a row must not move from under a pointer that is on its way to it
const HOLD_AFTER_ANSWERING = 4000; // nor before there has been time to see the answer, and undo it
const LONGEST_HOLD = 6000;
const SMALLEST_TYPE = 12; // pixels
const MOST_ROWS_TO_FIT = 30; // more could not be read from across a room

const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const otherTabs = new BroadcastChannel("sepsis-cds");
let heldUntil = 0;
let refreshTimer;
let latestRefresh = 0; // counts refreshes, so that one that has been overtaken can tell
let formBeingSent = null;

// Rewrites UTC times in the reader's zone.
function localise(root) {
  const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const day = { day: "numeric", month: "short" };
  for (const time of all("time", root)) time.textContent = new Date(time.dateTime).toLocaleString([], { ...day, ...clock });
  const ticks = all("[data-time]", root);
  const times = ticks.map((tick) => new Date(tick.dataset.time));
  const format = times[1] - times[0] > DAY ? day : { weekday: "short", ...clock };
  ticks.forEach((tick, index) => (tick.textContent = times[index].toLocaleString([], format)));
}

function showToast(text) {
  byId("toast-text").textContent = text;
  byId("toast").hidden = !text;
}

// Shrinks the board's type until a unit fits the screen, or failing that until its unanswered alerts do.
function fitBoard() {
  const main = document.querySelector(".wall main");
  const rows = all(".board tbody tr");
  main?.style.removeProperty("font-size");
  if (!rows.length || getComputedStyle(rows[0]).display !== "table-row") return;
  const lastToFit = rows.length <= MOST_ROWS_TO_FIT ? document.body : all(".board tr.open").at(-1);
  const overflows = () => lastToFit && lastToFit.getBoundingClientRect().bottom + scrollY > innerHeight;
  for (let size = parseFloat(getComputedStyle(main).fontSize); overflows() && size > SMALLEST_TYPE; size -= 0.5) {
    main.style.fontSize = `${Math.max(size - 0.5, SMALLEST_TYPE)}px`;
  }
}

// On a phone, or far down a long board, a bar leads to the unanswered alerts that are off the screen.
function pointToAlerts() {
  const bar = byId("out-of-sight");
  const unseen = all(".board tr.open").filter((row) => {
    const { top, bottom } = row.getBoundingClientRect();
    return bottom < 0 || top > innerHeight - 20;
  });
  if (!bar) return;
  bar.hidden = !unseen.length;
  bar.textContent = `${unseen.length} more ${unseen.length === 1 ? "alert" : "alerts"} to answer`;
  bar.onclick = () => changeLayout(() => unseen[0].scrollIntoView({ block: "center" }));
}

// Runs `change`. A button that it moves or adds ignores taps for a moment, since the tap was meant for what was there.
function changeLayout(change) {
  const buttons = () => all("form[data-answers] button");
  const placeOf = (button) => Math.round(button.getBoundingClientRect().top / 4);
  const before = new Map(buttons().map((button) => [button.id, button.matches(".settling") ? NaN : placeOf(button)]));
  const focused = document.activeElement;
  change();
  for (const button of buttons()) {
    if (button.checkVisibility?.() !== false && before.get(button.id) !== placeOf(button)) button.classList.add("settling");
  }
  const successor = focused?.id && byId(focused.id);
  if (successor && successor !== focused) {
    successor.focus({ preventScroll: true });
    successor.setSelectionRange?.(focused.selectionStart, focused.selectionEnd);
  }
  pointToAlerts();
}

function isBeingFilledIn(region) {
  const fields = all("input:not([type=hidden]), select", region);
  const isChanged = (field) => (field.matches("select") ? field.selectedIndex !== 0 : field.value !== "");
  return fields.some((field) => field === document.activeElement || isChanged(field));
}

// Replaces each live region with its fresh copy, keeping what the reader has opened, scrolled or typed.
function swapIn(page) {
  for (const region of all("[data-live]")) {
    const fresh = page.getElementById(region.id);
    for (const details of all("details[open]", region)) page.getElementById(details.id)?.setAttribute("open", "");
    if (!fresh || fresh.isEqualNode(region) || isBeingFilledIn(region)) continue;
    const scrolled = all(".scrolls", region).map((box) => box.scrollLeft);
    const comments = all("textarea", region);
    region.replaceWith(fresh);
    all(".scrolls", fresh).forEach((box, index) => (box.scrollLeft = scrolled[index] ?? 0));
    for (const comment of comments) if (byId(comment.id)) byId(comment.id).value = comment.value;
  }
  document.title = page.title;
  fitBoard();
}

// Brings one row up to date where it stands.
function swapRow(page, rowId) {
  const [row, fresh] = [byId(rowId), page.getElementById(rowId)?.cloneNode(true)];
  if (!row || !fresh) return;
  fresh.style.minHeight = fresh.style.height = `${row.offsetHeight}px`;
  const hadFocus = row.contains(document.activeElement);
  row.replaceWith(fresh);
  if (hadFocus) fresh.querySelector("a").focus({ preventScroll: true });
}

// Removes all patient data, once the session has ended.
function clearPage() {
  latestRefresh++;
  document.querySelector("main").replaceChildren();
  document.body.classList.add("signed-out");
  document.title = "Signed out · sepsis-cds";
  byId("frozen").hidden = true;
  byId("signed-out").hidden = false;
  refreshLater();
}

function refreshLater() {
  clearTimeout(refreshTimer);
  if (REFRESH_EVERY) refreshTimer = setTimeout(refresh, REFRESH_EVERY);
}

// Returns the status and the page. The status is 303 for a redirect, and 0 if the service did not answer: that includes
// a proxy that answers 200 with a page of its own, which has no status bar.
async function request(url, options) {
  try {
    const headers = { Accept: "text/html" };
    const answer = await fetch(url, { headers, redirect: "manual", signal: AbortSignal.timeout(REQUEST_TIMEOUT), ...options });
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (answer.ok && !page.getElementById("status")) return { status: 0 };
    localise(page);
    return { status: answer.type === "opaqueredirect" ? 303 : answer.status, page };
  } catch {
    return { status: 0 };
  }
}

// Fetches this page again. While the reader is pointing, the swap waits, up to LONGEST_HOLD.
async function refresh({ answeredRow, mayHold = true } = {}) {
  clearTimeout(refreshTimer);
  const thisRefresh = ++latestRefresh;
  const { status, page } = await request(location.href);
  if (thisRefresh !== latestRefresh) return;
  if (status === 401) return clearPage();
  if (status === 200 && document.body.matches(".signed-out")) return location.reload();
  if (status === 200 && answeredRow) changeLayout(() => swapRow(page, answeredRow));
  const deadline = performance.now() + LONGEST_HOLD;
  while (status === 200 && mayHold && performance.now() < Math.min(heldUntil, deadline)) {
    await new Promise((resume) => setTimeout(resume, 200));
  }
  if (thisRefresh !== latestRefresh) return;
  changeLayout(() => {
    byId("frozen").hidden = status === 200; // an old page must never pass for a current one
    if (status === 200) swapIn(page);
  });
  refreshLater();
}

function hold(milliseconds) {
  heldUntil = Math.max(heldUntil, performance.now() + milliseconds);
}

function failureMessage(status, page) {
  if (status === 401) return "Your sign-in has ended, so nothing was changed. Sign in, and answer again.";
  if (status === 0) return "The service did not answer, so that may not have been recorded. Try again.";
  return page.getElementById("message")?.textContent ?? "The service failed, so that may not have been recorded. Try again.";
}

async function sendInPlace(event) {
  const { target: form, submitter } = event;
  if (!("inPlace" in form.dataset)) return;
  event.preventDefault();
  if (formBeingSent === form) return;
  formBeingSent = form;
  latestRefresh++; // a page that is on its way was drawn before this answer
  clearTimeout(refreshTimer);
  showToast("");
  const answeredRow = form.closest(".board tr")?.id;
  const body = new URLSearchParams(new FormData(form, submitter));
  const { status, page } = await request(form.action, { method: "POST", body });
  if (status === 303) for (const comment of all("textarea", form)) comment.value = "";
  showToast(status === 303 ? (submitter?.dataset.confirmation ?? "") : failureMessage(status, page));
  if (answeredRow) hold(HOLD_AFTER_ANSWERING);
  formBeingSent = null;
  await refresh({ answeredRow, mayHold: Boolean(answeredRow) });
}

localise(document);
changeLayout(fitBoard);
all(".settling").forEach((button) => button.classList.remove("settling")); // nobody was aiming at the page yet
refreshLater();
addEventListener("submit", sendInPlace);
addEventListener("submit", (event) => {
  if (event.target.matches("#sign-out-form")) otherTabs.postMessage("signed out");
});
otherTabs.onmessage = clearPage;
addEventListener("pageshow", (event) => {
  if (!event.persisted) return;
  clearPage(); // the Back button has restored it from memory, and the session may have ended since
  location.reload();
});
addEventListener("animationend", (event) => event.target.classList.remove("settling"));
addEventListener("resize", () => changeLayout(fitBoard));
addEventListener("scroll", pointToAlerts, { passive: true });
for (const name of ["pointermove", "pointerdown", "touchmove"]) addEventListener(name, () => hold(HOLD_AFTER_POINTING));
document.addEventListener("visibilitychange", () => {
  if (REFRESH_EVERY && !document.hidden) refresh({ mayHold: false });
});
byId("toast-close").addEventListener("click", () => showToast(""));
