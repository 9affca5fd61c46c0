// Speed against error, for each mix of precisions that the tuner measured.
"use strict";

class TradeOffChart {
  static height = 250;
  static margin = { top: 16, right: 24, bottom: 40, left: 48 };

  card = find("#trade-offs");
  plot = find("#trade-offs .plot");

  constructor() {
    on(["result", "size"], () => keepingFocus(this.plot, () => this.draw()));
  }

  draw() {
    const budget = state.report.results.find((result) => result.errorBudget)?.errorBudget;
    this.card.hidden = !(budget?.mixes.length > 1);
    if (this.card.hidden) return;
    const { height, margin } = TradeOffChart;
    const width = clamp(this.plot.clientWidth, 280, 760);
    const bottom = height - margin.bottom;
    // The model's own precision is left out, since its error is that of rounding alone.
    const [own, ...mixes] = budget.mixes;
    const errors = [budget.limit, ...mixes.map((mix) => mix.error)].filter((error) => error > 0);
    const x = logAxis(
      Math.min(...errors) / 2,
      Math.max(...errors) * 2,
      margin.left,
      width - margin.right,
    );
    const ticks = linearTicks(1.05 * largest(budget.mixes, (mix) => own.ms / mix.ms));
    const yOf = (speed) => bottom - ((bottom - margin.top) * speed) / ticks.at(-1);
    const points = mixes.map((mix) => ({
      ...mix,
      speed: own.ms / mix.ms,
      x: x.at(Math.max(mix.error, x.least)),
      y: yOf(own.ms / mix.ms),
    }));
    const text = (attributes, content, anchor = "middle") =>
      shape("text", { ...attributes, "text-anchor": anchor }, content);
    fill(
      this.plot,
      shape(
        "svg",
        { width, height },
        ticks.map((tick) => [
          shape("path", {
            class: "grid",
            d: `M${margin.left} ${yOf(tick)}H${width - margin.right}`,
          }),
          text({ x: margin.left - 6, y: yOf(tick) + 4 }, `${formatTick(tick)}x`, "end"),
        ]),
        x.ticks.map((tick) => text({ x: x.at(tick), y: bottom + 15 }, tick.toExponential(0))),
        text({ x: (margin.left + width) / 2, y: bottom + 33 }, "Relative L2 error"),
        shape("path", { class: "limit", d: `M${x.at(budget.limit)} ${margin.top}V${bottom}` }),
        text({ x: x.at(budget.limit) + 5, y: bottom - 6 }, "limit", "start"),
        points.map((point) => this.makePoint(point)),
      ),
    );
  }

  makePoint(point) {
    const lines = [
      `${point.speed.toFixed(2)}x as fast, at an error of ${point.error.toExponential(1)}`,
      `${point.layers} layers in a lower precision${point.isChosen ? "; this is the plan" : ""}`,
    ];
    const circle = shape("circle", {
      class: `point ${point.isChosen ? "ink-first" : "ink-neutral"}`,
      cx: point.x,
      cy: point.y,
      r: point.isChosen ? 7 : 5,
      role: "img",
      tabindex: 0,
      "aria-label": lines.join(". "),
    });
    return addTooltip(circle, () => lines);
  }
}
