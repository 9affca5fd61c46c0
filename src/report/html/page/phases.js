// Time by group of layers: a generation's phases side by side, and a step's time by context.
"use strict";

const mostInkedGroups = 5;

// The generation and the prompt that the shown result is a phase of.
function currentGeneration() {
  const hasResult = (prompt) => prompt.phases.some((phase) => phase.result === resultIndex());
  for (const model of state.report.generations) {
    const prompt = model.prompts.find(hasResult);
    if (prompt) return { model, prompt };
  }
  return undefined;
}

// The groups with the largest share of any of the lists get a colour each.
function chooseInks(lists) {
  const shares = new Map();
  for (const portions of lists) {
    const whole = portions.reduce((sum, portion) => sum + portion.ms, 0);
    for (const { name, ms } of portions) {
      shares.set(name, Math.max(shares.get(name) ?? 0, ms / whole));
    }
  }
  const names = [...shares.keys()].sort((first, second) => shares.get(second) - shares.get(first));
  return new Map(names.slice(0, mostInkedGroups).map((name, index) => [name, `ink-${index}`]));
}

function groupInks() {
  const model = currentGeneration()?.model;
  const phases = model?.prompts.flatMap((prompt) => prompt.phases) ?? [{ result: resultIndex() }];
  return chooseInks(phases.map((phase) => state.report.results[phase.result].portions ?? []));
}

function makePhase(phase, inks) {
  const mostRows = 7;
  const result = state.report.results[phase.result];
  const portions = (result.portions ?? []).slice(0, mostRows);
  const showPortion = (portion) => {
    if (result !== state.result) showResult(phase.result);
    choose(findRow(result, portion.path ?? ""));
  };
  const makeRow = (portion) =>
    element(
      "button",
      { type: "button", class: "item", title: portion.name, onclick: () => showPortion(portion) },
      itemLabel(portion.name, true),
      reading(inks.get(portion.name) ?? "ink-other", portion.ms, portions[0].ms),
      element("span", { class: "number" }, formatPercent(portion.ms / result.portionsWhole, 0)),
    );
  return element(
    "div",
    { class: classes("phase", phase.title && result === state.result && "shown") },
    phase.title &&
      element(
        "h3",
        {},
        link(phase.title, () => showResult(phase.result)),
      ),
    phase.bound && element("p", { class: "muted" }, phase.bound),
    element("div", { class: "bars" }, portions.map(makeRow)),
    (result.oddBlocks ?? []).map((text) => element("p", { class: "hint" }, text)),
  );
}

function mountPhases() {
  const card = find("#phases");
  const panels = card.querySelector(".phases");
  on(["result"], () => {
    const phases = currentGeneration()?.prompt.phases;
    card.hidden = !phases && !state.result.portions?.length;
    if (card.hidden) return;
    card.querySelector("h2").textContent = phases ? "The phases, by group" : "Time by group";
    const inks = groupInks();
    const shown = phases ?? [{ result: resultIndex() }];
    keepingFocus(panels, () =>
      fill(
        panels,
        shown.map((phase) => makePhase(phase, inks)),
      ),
    );
  });
}

class ContextChart {
  static plotHeight = 190;
  static margin = { top: 20, left: 44, bottom: 38 };

  card = find("#context");
  panel = find("#context .panels");

  constructor() {
    on(["result", "size"], () => this.draw());
  }

  draw() {
    const curves = currentGeneration()?.model.curves ?? [];
    const points = curves.find((curve) => curve.backend === state.result.backend)?.points ?? [];
    this.card.hidden = points.length < 2;
    if (this.card.hidden) return;
    const inks = chooseInks(points.map((point) => point.portions));
    const shared = groupInks();
    // A group keeps the colour that it has beside the other phases, if they all have one there.
    const colours = [...inks.keys()].every((name) => shared.has(name)) ? shared : inks;
    const names = [...inks.keys()];
    fillLegend(this.card, [
      ...names.map((name) => [colours.get(name), name]),
      ["ink-other", "all else"],
    ]);

    const { plotHeight, margin } = ContextChart;
    const width = Math.min(this.panel.clientWidth, margin.left + 120 * points.length);
    const mostMs = largest(points, (point) => point.ms);
    const unit = unitFor(mostMs);
    const ticks = linearTicks(mostMs * unit.factor);
    const yOf = (ms) => margin.top + plotHeight * (1 - (ms * unit.factor) / ticks.at(-1));
    const slot = (width - margin.left) / points.length;
    const grid = ticks.map((tick) => {
      const y = yOf(tick / unit.factor);
      return [
        shape("line", { class: "grid", x1: margin.left, x2: width, y1: y, y2: y }),
        shape("text", { x: margin.left - 6, y: y + 4, "text-anchor": "end" }, formatTick(tick)),
      ];
    });
    const columns = points.map((point, index) => {
      const layout = { x: margin.left + slot * (index + 0.5), width: 0.7 * slot, yOf, unit };
      return this.makeColumn(point, this.stackOf(point, names, colours), layout);
    });
    const height = margin.top + plotHeight + margin.bottom;
    const caption = shape(
      "text",
      { x: (margin.left + width) / 2, y: height - 4, "text-anchor": "middle" },
      "Tokens in the cache",
    );
    this.card.querySelector("h2").textContent = `Time of a step by context, ${unit.name}`;
    fill(this.panel, shape("svg", { width, height }, grid, columns, caption));
  }

  stackOf(point, names, colours) {
    const stack = names.map((name) => ({
      name,
      ink: colours.get(name),
      ms: point.portions.find((portion) => portion.name === name)?.ms ?? 0,
    }));
    const rest = stack.reduce((ms, part) => ms - part.ms, point.ms);
    return [...stack, { name: "all else", ink: "ink-other", ms: Math.max(rest, 0) }];
  }

  makeColumn(point, stack, { x, width, yOf, unit }) {
    const context = point.context.toFixed(0);
    let below = 0;
    const boxes = stack.map(({ ink, ms }) => {
      below += ms;
      const [y, height] = [yOf(below), yOf(0) - yOf(ms)];
      return shape("rect", { class: `fill ${ink}`, x: x - width / 2, y, width, height });
    });
    const label = `Context ${context}: ${formatTime(point.ms)}`;
    const column = shape(
      "g",
      {
        class: "column",
        role: "img",
        "aria-label": label,
        onclick: () => showResult(point.result),
      },
      boxes,
      shape(
        "text",
        { class: "strong", x, y: yOf(point.ms) - 5, "text-anchor": "middle" },
        threeDigits(point.ms * unit.factor),
      ),
      shape("text", { x, y: yOf(0) + 16, "text-anchor": "middle" }, context),
    );
    return addTooltip(column, () => [
      label,
      ...stack.map(({ name, ms }) => `${name}: ${formatTime(ms)}`),
    ]);
  }
}
