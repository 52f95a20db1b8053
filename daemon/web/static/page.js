// Refreshes the page's live parts from the daemon, and shows a banner when the daemon stops answering.
import { patch } from "./patch.js";
import { Waterfall } from "./waterfall.js";

const TIMEOUT_MS = 5000;
const WATERFALL_MS = 1000;
const refreshMs = 1000 * document.body.dataset.refreshS;
const banner = document.getElementById("stale");
let lastAnswerAt = Date.now();

async function request(url) {
  // fetch refuses an address that holds a password, so it is left out. The browser still sends it.
  const address = new URL(url, location.origin + location.pathname);
  const response = await fetch(address, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(`${response.status} from ${address.pathname}`);
  return response;
}

function showStale(stale) {
  if (stale) {
    const { zone, offsetS } = document.querySelector("#clock time").dataset;
    const [day, time] = new Date(lastAnswerAt + 1000 * offsetS).toISOString().split("T");
    banner.querySelector("time").textContent = `${day} ${time.slice(0, 8)} ${zone}`;
    document.title = "NO CONTACT · Slabwatch";
  }
  banner.hidden = !stale;
  document.body.classList.toggle("stale", stale);
}

// An element loses the focus when it moves in its list, and is made anew when it moves to another list.
function refocus(element) {
  const address = element.getAttribute("href");
  const twin = address && document.querySelector(`main a[href="${CSS.escape(address)}"]`);
  (element.isConnected ? element : twin)?.focus({ preventScroll: true });
}

async function refresh() {
  const text = await (await request(location.pathname + location.search)).text();
  const fresh = new DOMParser().parseFromString(text, "text/html");
  const focused = document.activeElement;
  for (const part of document.querySelectorAll("[data-live]")) patch(part, fresh.getElementById(part.id) ?? part);
  if (focused !== document.activeElement) refocus(focused);
  lastAnswerAt = Date.now();
  showStale(false);
  document.title = fresh.title;
}

async function repeat(work, everyMs, failed) {
  for (;;) {
    await work().catch(failed);
    await new Promise((resolve) => setTimeout(resolve, everyMs));
  }
}

if (refreshMs) {
  setTimeout(() => repeat(refresh, refreshMs, () => showStale(true)), refreshMs);
  // After the computer has slept, mark the old page as stale at once, without waiting for a request to fail.
  setInterval(() => {
    if (!document.hidden && Date.now() - lastAnswerAt > refreshMs + TIMEOUT_MS) showStale(true);
  }, 500);
}

// A form that someone has begun to fill in is no longer refreshed. It keeps the revision of the case that they
// saw, so the daemon can tell them if a colleague has acted meanwhile.
addEventListener("input", ({ target }) => target.closest("main section:has(form[method=post])")?.toggleAttribute("data-held", true));

// A second tap on a slow connection would send the form twice.
let sentAt = -Infinity;
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.timeStamp - sentAt < TIMEOUT_MS) event.preventDefault();
  else sentAt = event.timeStamp;
});

const frame = document.querySelector(".waterfall");
if (frame) {
  const waterfall = new Waterfall(frame);
  const advance = async () => {
    if (document.hidden || !banner.hidden) return;
    waterfall.update(await (await request(`waterfall.json?after=${waterfall.cursor}`)).json());
  };
  repeat(advance, WATERFALL_MS, () => waterfall.update(null));
}
