// The views that are lists of bars: before and after, forward and backward, and ranks.
"use strict";

// Shows the first items, and any highlighted one. The Tab key stops once for the whole list.
class BarList {
  static firstCount = 12;
  static furtherCount = 100;

  // `view` has three functions of an item: `cellsOf`, `isMarked` and `choose`; `describe` may add a
  // tooltip.
  constructor(container, view) {
    Object.assign(this, { container, view, items: [], count: 0 });
    container.addEventListener("keydown", (event) => {
      const next = {
        ArrowDown: event.target.nextElementSibling,
        ArrowUp: event.target.previousElementSibling,
      }[event.key];
      if (!next) return;
      event.preventDefault();
      next.focus();
    });
  }

  show(items) {
    if (items !== this.items) this.count = BarList.firstCount;
    this.items = items;
    this.draw();
  }

  draw() {
    const { view, items } = this;
    const shown = items.slice(0, this.count);
    const marked = items.find(view.isMarked);
    if (marked && !shown.includes(marked)) shown.push(marked);
    const rest = items.length - shown.length;
    const showMore = () => {
      this.count += BarList.furtherCount;
      this.draw();
    };
    const makeButton = (item) =>
      addTooltip(
        element(
          "button",
          {
            type: "button",
            class: "item",
            tabindex: item === (marked ?? shown[0]) ? 0 : -1,
            "aria-pressed": view.isMarked(item),
            onclick: () => view.choose(item),
          },
          view.cellsOf(item),
        ),
        () => view.describe?.(item),
      );
    keepingFocus(this.container, () =>
      fill(
        this.container,
        shown.map(makeButton),
        rest > 0 &&
          element(
            "button",
            { type: "button", class: "link more", onclick: showMore },
            rest > BarList.furtherCount
              ? `Show more of the other ${rest}`
              : `Show the other ${rest}`,
          ),
      ),
    );
  }
}

function reading(ink, ms, longestMs) {
  return element(
    "div",
    { class: "reading" },
    ms > 0 &&
      element("div", { class: `bar ${ink}`, style: { width: `${(100 * ms) / longestMs}%` } }),
    element("span", { class: "number" }, ms > 0 ? formatTime(ms) : "–"),
  );
}

// Each of `parts` has a colour class (`ink`), a time and a name.
function stackedBar(parts, wholeMs) {
  const leastShareForText = 0.055;
  return element(
    "div",
    { class: "stack" },
    parts.map(
      ({ ink, ms }) =>
        ms > 0 &&
        element(
          "div",
          { class: `bar ${ink}`, style: { width: `${(100 * ms) / wholeMs}%` } },
          ms / wholeMs > leastShareForText && formatTime(ms),
        ),
    ),
  );
}

function itemLabel(name, isPath, note) {
  return element(
    "div",
    {},
    clipped("div", {}, name, isPath),
    note && clipped("div", { class: "note" }, note),
  );
}

// `ratio` is the time after, divided by the time before.
function describeRatio(ratio) {
  return ratio <= 1 ? `${(1 / ratio).toFixed(2)}× faster` : `${ratio.toFixed(2)}× slower`;
}

function describeSide(name, ms, kernel) {
  return `${name}: ${joinKnown([formatTime(ms), kernel]) || "none"}`;
}

function verdictOn(change) {
  if (!isKnown(change.ratio)) {
    return element("span", { class: "number muted" }, isKnown(change.after) ? "added" : "removed");
  }
  if (change.verdict === "same")
    return element("span", { class: "number muted" }, "no sure change");
  if (!change.verdict) return element("span", { class: "number" }, describeRatio(change.ratio));
  // If every row got faster, one that gained less is called slower, though its time fell.
  const isPlain = (change.verdict === "faster") === change.ratio < 1;
  return element(
    "span",
    { class: `number ${change.verdict}` },
    isPlain ? describeRatio(change.ratio) : `${change.verdict} than the rest`,
  );
}

function mountPairs() {
  const card = find("#pair");
  let pair;
  let longestMs;
  const nameOf = (change) => change.path ?? change.name;
  const list = new BarList(card.querySelector(".bars"), {
    cellsOf: (change) => [
      itemLabel(
        nameOf(change),
        pair.noun === "layers",
        joinKnown([
          change.merged && `with ${counted(change.merged.length, "fused layer")}`,
          change.afterKernel,
        ]),
      ),
      element(
        "div",
        {},
        reading("ink-neutral", change.before, longestMs),
        reading("ink-first", change.after, longestMs),
      ),
      verdictOn(change),
    ],
    isMarked: (change) => {
      if (pair.noun !== "layers") return change.path === state.chosen?.name;
      const layer = chosenLayer();
      if (!layer) return false;
      return change.path === layer.path || Boolean(change.merged?.includes(layer.path));
    },
    // A row that only one side has is shown on that side.
    choose: (change) => {
      const sides = [resultIndex(), pair.after, pair.before];
      const rowOn = (side) => findRow(state.report.results[side], change.path ?? "");
      const side = sides.find(rowOn);
      if (!isKnown(side)) return;
      if (side !== resultIndex()) showResult(side);
      choose(rowOn(side));
    },
    describe: (change) => [
      nameOf(change),
      change.merged && `with ${change.merged.join(", ")}`,
      describeSide(pair.beforeName, change.before, change.beforeKernel),
      describeSide(pair.afterName, change.after, change.afterKernel),
      isKnown(change.low) &&
        `Between ${describeRatio(change.low)} and ${describeRatio(change.high)}`,
    ],
  });
  on(["result"], () => {
    const pairs = currentPairs();
    if (!pairs.includes(pair)) pair = pairs[0];
    pair = pairs.find((one) => one.after === resultIndex()) ?? pair;
    card.hidden = !pair?.rows.length;
    if (card.hidden) return;
    longestMs = largest(pair.rows, (change) => Math.max(change.before ?? 0, change.after ?? 0));
    card.querySelector("h2").textContent = `${sentence(pair.noun)}, side by side`;
    fillLegend(card, [
      ["ink-neutral", pair.beforeName],
      ["ink-first", pair.afterName],
    ]);
    list.show(pair.rows);
  });
  on(["choice"], () => card.hidden || list.draw());
}

function mountPasses() {
  const card = find("#passes");
  let longestMs;
  const rowOf = (layer) => state.result.rows[layer.row];
  const list = new BarList(card.querySelector(".bars"), {
    cellsOf: (layer) => [
      itemLabel(titleOf(rowOf(layer)), true),
      element(
        "div",
        { class: "opposed" },
        reading("ink-first", layer.forward, longestMs),
        reading("ink-second", layer.backward, longestMs),
      ),
      element(
        "span",
        { class: "number muted" },
        layer.forward > 0 &&
          layer.backward > 0 &&
          `1 : ${formatRate(layer.backward / layer.forward)}`,
      ),
    ],
    isMarked: (layer) => rowOf(layer) === chosenLayer(),
    choose: (layer) => choose(rowOf(layer)),
    describe: (layer) => [
      titleOf(rowOf(layer)),
      `Own time: ${formatTime(layer.forward)} forward, ${formatTime(layer.backward)} backward`,
    ],
  });
  on(["result", "clock"], () => {
    const passes = state.clock?.passes;
    card.hidden = !passes;
    if (!passes) return;
    // With no named layers, the forward pass cannot be separated from other work.
    const parts = [
      { ink: "ink-first", ms: passes.forward, name: "forward" },
      { ink: "ink-second", ms: passes.backward, name: "backward" },
      {
        ink: "ink-neutral",
        ms: passes.other,
        name: passes.forward > 0 ? "the rest" : "forward and the rest",
      },
    ].filter((part) => part.ms > 0);
    const { whole, label } = state.clock;
    card.querySelector("h2").textContent = `Forward and backward, on the ${label}`;
    fillLegend(
      card,
      parts.map(({ ink, ms, name }) => [ink, `${name} ${formatPercent(ms / whole, 0)}`]),
    );
    fill(card.querySelector(".totals"), stackedBar(parts, whole));
    longestMs = largest(passes.layers, (layer) => Math.max(layer.forward, layer.backward));
    list.show(passes.layers);
  });
  on(["choice"], () => card.hidden || list.draw());
}

function mountRanks() {
  const card = find("#ranks");
  const { ranks } = state.report;
  card.hidden = !ranks;
  if (!ranks) return;
  const longestMs = largest(ranks, (rank) => rank.span);
  const partsOf = (rank) => [
    { ink: "ink-first", ms: rank.computation, name: "computation" },
    { ink: "ink-second", ms: rank.communication, name: "exposed communication" },
    { ink: "ink-neutral", ms: rank.idle, name: "idle" },
  ];
  const list = new BarList(card.querySelector(".bars"), {
    cellsOf: (rank) => [
      element(
        "span",
        {},
        `Rank ${rank.rank} `,
        rank.isStraggler && element("span", { class: "slower" }, "straggler"),
      ),
      stackedBar(partsOf(rank), longestMs),
      element("span", { class: "number" }, formatTime(rank.span)),
    ],
    isMarked: (rank) => rank.result === resultIndex(),
    choose: (rank) => showResult(rank.result),
    describe: (rank) => [
      `Rank ${rank.rank}`,
      ...partsOf(rank).map(({ ms, name }) => `${sentence(name)}: ${formatTime(ms)}`),
    ],
  });
  fillLegend(
    card,
    partsOf(ranks[0]).map(({ ink, name }) => [ink, name]),
  );
  on(["result"], () => list.show(ranks));
}
