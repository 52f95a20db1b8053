// Keeps the page's live parts as the daemon renders them, and says plainly when it cannot.
import { Waterfall } from "./waterfall.js";

const PATIENCE_MS = 5000;
const WATERFALL_MS = 1000;
const refreshMs = 1000 * document.body.dataset.refreshS;
const banner = document.getElementById("stale");
let heardAt = Date.now();

async function ask(url) {
  // An address may carry the secret, and fetch refuses those; the browser remembers it anyway.
  const plain = new URL(url, location.origin + location.pathname);
  const response = await fetch(plain, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(`${response.status} from ${plain.pathname}`);
  return response;
}

function showStale(stale) {
  if (stale) {
    const [day, time] = new Date(heardAt).toISOString().split("T");
    banner.querySelector("time").textContent = `${day} ${time.slice(0, 8)} UTC`;
    document.title = "NO CONTACT · Slabwatch";
  }
  banner.hidden = !stale;
  document.body.classList.toggle("stale", stale);
}

async function refresh() {
  const text = await (await ask(location.pathname + location.search)).text();
  const fresh = new DOMParser().parseFromString(text, "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const latest = fresh.getElementById(part.id);
    if (latest.innerHTML !== part.innerHTML) part.replaceChildren(...latest.childNodes);
  }
  heardAt = Date.now();
  showStale(false);
  document.title = fresh.title;
}

async function repeat(work, everyMs, failed) {
  for (;;) {
    await work().catch(failed);
    await new Promise((resolve) => setTimeout(resolve, everyMs));
  }
}

setTimeout(() => repeat(refresh, refreshMs, () => showStale(true)), refreshMs);

// A computer that has slept wakes with an old page, before any request has had time to fail.
setInterval(() => {
  if (!document.hidden && Date.now() - heardAt > refreshMs + PATIENCE_MS) showStale(true);
}, 500);

const frame = document.querySelector(".waterfall");
if (frame) {
  const waterfall = new Waterfall(frame);
  const advance = async () => {
    if (document.hidden || !banner.hidden) return;
    waterfall.take(await (await ask(`waterfall.json?after=${waterfall.cursor}`)).json());
  };
  repeat(advance, WATERFALL_MS, () => waterfall.take(null));
}
