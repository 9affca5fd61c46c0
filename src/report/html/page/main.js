// Unpacks the report, and sets up the views, the theme and the URL.
"use strict";

async function unpackReport() {
  const text = atob(find("#data").textContent);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; ++index) bytes[index] = text.charCodeAt(index);
  const packed = new Response(bytes).body;
  return JSON.parse(await new Response(packed.pipeThrough(new DecompressionStream("gzip"))).text());
}

// The theme follows the system's until the reader chooses one.
function mountTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const setDark = (isDark) => {
    dataset.theme = isDark ? "dark" : "light";
    find("#theme").textContent = isDark ? "Light theme" : "Dark theme";
  };
  setDark(system.matches);
  system.addEventListener("change", () => setDark(system.matches));
  find("#theme").addEventListener("click", () => setDark(dataset.theme !== "dark"));
}

// The URL names the result and the layer, so that a link can point a colleague to them.
function followAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const index = Number(asked.get("result") ?? NaN);
  showResult(state.report.results[index] ? index : state.report.first);
  const layer = state.result.byPath.get(asked.get("layer"));
  if (layer) choose(layer);
}

function writeAddress() {
  const parts = new URLSearchParams();
  if (resultIndex() !== state.report.first) parts.set("result", resultIndex());
  if (state.chosen?.layer) parts.set("layer", state.chosen.layer.path ?? "");
  try {
    history.replaceState(null, "", `#${parts}`);
  } catch {
    // A sandboxed frame may not change its URL, and Safari limits how often a page does.
  }
}

function watchWidth() {
  const main = find("main");
  let width = main.clientWidth;
  new ResizeObserver(() => {
    if (main.clientWidth === width) return;
    width = main.clientWidth;
    requestAnimationFrame(() => announce("size"));
  }).observe(main);
}

async function start() {
  mountTheme();
  state.report = await unpackReport();
  find("#page").hidden = false;
  find("#plain").hidden = true;

  mountSummary();
  mountDetails();
  mountRanks();
  mountPhases();
  new ContextChart();
  new SweepChart();
  new TradeOffChart();
  mountPairs();
  new Icicle();
  new Table();
  new MemoryChart();
  new Timeline();
  mountPasses();
  new Roofline();

  watchWidth();
  followAddress();
  on(["result", "choice"], writeAddress);
  on(["result", "choice"], hideTooltip);
  addEventListener("hashchange", followAddress);
  addEventListener("scroll", hideTooltip, { capture: true });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input")) return;
    event.preventDefault();
    find("#search").focus();
  });
  document.body.dataset.state = "ready";
}

start().catch((error) => {
  find("#page").hidden = true;
  find("#plain").hidden = false;
  find("#plain-reason").textContent = `The charts could not be drawn (${error}). Here is the text.`;
  document.body.dataset.state = "failed";
  throw error;
});
