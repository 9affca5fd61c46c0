// Column charts of time by input shape: for a run, an item of the batch, and the selected layer.
"use strict";

// Round values from 0 to `most` or just past it.
function linearTicks(most) {
  const power = 10 ** Math.floor(Math.log10(most / 4));
  const step = power * [1, 2, 5, 10].find((multiple) => most / (power * multiple) <= 5);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
}

class SweepChart {
  static plotHeight = 170;
  static gap = 24;
  static margin = { top: 20, left: 44 };
  static letterWidth = 6.3;

  card = find("#sweep");
  panels = find("#sweep .panels");
  sweep;
  variants = [];

  constructor() {
    on(["result", "clock", "choice", "size"], () => keepingFocus(this.panels, () => this.draw()));
  }

  inkOf(index) {
    const inks =
      this.sweep.series.length > 1 ? ["neutral", "first", "second", "2", "3"] : ["first"];
    return `ink-${inks[index % inks.length]}`;
  }

  // Each has a title, and a function from a point to its mean and deviation. The Tab key stops only
  // in the first, since all their columns do the same.
  listPanels() {
    const points = this.sweep.series.flatMap((series) => series.points);
    const panels = [
      { title: "A run", isTabStop: true, read: (point) => [point.mean, point.stddev] },
    ];
    if (points.some((point) => isKnown(point.itemMean) && point.itemMean !== point.mean)) {
      panels.push({
        title: "An item of the batch",
        read: (point) => [point.itemMean, point.itemStddev],
      });
    }
    const layer = chosenLayer();
    if (layer) {
      const read = (point) => {
        const result = linkRows(state.report.results[point.result]);
        const row = result.byPath.get(layer.path ?? "");
        // A layer's deviation is that of its forward time on the host.
        const ms = row && timeOf(row, clockBeside(result));
        return [ms, ms === row?.total ? row?.stddev : undefined];
      };
      panels.push({ title: titleOf(layer), read });
    }
    return panels.filter((panel) => points.some((point) => panel.read(point)[0] > 0));
  }

  draw() {
    this.sweep = currentSweep();
    const panels = this.sweep ? this.listPanels() : [];
    this.card.hidden = panels.length === 0;
    if (this.card.hidden) return;
    const { series, noun } = this.sweep;
    const points = series.flatMap((one) => one.points);
    this.variants = [...new Set(points.map((point) => point.variant))];
    this.card.querySelector("h2").textContent = `Time by ${noun}`;
    fillLegend(
      this.card,
      series.length > 1 ? series.map((one, index) => [this.inkOf(index), one.name]) : [],
    );
    this.card.querySelector(".hint").textContent = joinKnown(
      [
        points.some((point) => isKnown(point.stddev)) &&
          "Error bars reach one standard deviation each way.",
        `Click a ${noun} to see it below.`,
        !chosenLayer() && "Choose a layer to see it here.",
      ],
      " ",
    );

    const room = this.panels.clientWidth;
    const leastWidth = Math.max(280, 34 * this.variants.length * series.length);
    const across = clamp(Math.floor(room / leastWidth), 1, panels.length);
    const share = Math.floor((room - SweepChart.gap * (across - 1)) / across);
    const width = Math.min(share, 2 * leastWidth);
    fill(
      this.panels,
      panels.map((panel) => this.makePanel(panel, width)),
    );
  }

  makePanel(panel, width) {
    const { plotHeight, margin } = SweepChart;
    const mostMs = largest(
      this.sweep.series.flatMap((series) => series.points),
      (point) => {
        const [mean = 0, stddev = 0] = panel.read(point);
        return mean + stddev;
      },
    );
    const unit = unitFor(mostMs);
    const ticks = linearTicks(mostMs * unit.factor);
    const yOf = (ms) =>
      margin.top + plotHeight * (1 - (Math.max(ms, 0) * unit.factor) / ticks.at(-1));
    const slot = (width - margin.left) / this.variants.length;
    const { labels, height: labelsHeight } = this.makeLabels(slot);

    const grid = ticks.map((tick) => {
      const y = yOf(tick / unit.factor);
      return [
        shape("line", { class: "grid", x1: margin.left, x2: width, y1: y, y2: y }),
        shape("text", { x: margin.left - 6, y: y + 4, "text-anchor": "end" }, formatTick(tick)),
      ];
    });
    const columnWidth = Math.min((0.8 * slot) / this.sweep.series.length, 64);
    const columns = this.sweep.series.map((series, index) =>
      series.points.map((point) => {
        const middle = margin.left + slot * (this.variants.indexOf(point.variant) + 0.5);
        const x = middle + columnWidth * (index - (this.sweep.series.length - 1) / 2);
        return this.makeColumn(point, panel.read(point), {
          x,
          width: columnWidth,
          yOf,
          unit,
          index,
          isTabStop: panel.isTabStop,
        });
      }),
    );
    return element(
      "div",
      { class: "panel", style: { width: `${width}px` } },
      element(
        "h3",
        { class: "clipped" },
        panel.title,
        element("span", { class: "muted" }, `, ${unit.name}`),
      ),
      shape(
        "svg",
        { width, height: margin.top + plotHeight + labelsHeight },
        grid,
        columns,
        labels,
      ),
    );
  }

  // Labels are slanted if they would touch.
  makeLabels(slot) {
    const { plotHeight, margin, letterWidth } = SweepChart;
    const texts = this.variants.map((variant) => shorten(variant, 24));
    const widest = largest(texts, (text) => text.length) * letterWidth;
    const isAslant = widest > slot - 4;
    const every = Math.ceil(22 / slot);
    const labels = texts.map(
      (text, index) =>
        index % every === 0 &&
        shape(
          "text",
          {
            transform:
              `translate(${margin.left + slot * (index + 0.5)} ${margin.top + plotHeight + 16})` +
              (isAslant ? " rotate(-35)" : ""),
            "text-anchor": isAslant ? "end" : "middle",
          },
          text,
        ),
    );
    return { labels, height: 22 + (isAslant ? 0.55 * widest : 0) };
  }

  makeColumn(point, [mean, stddev], { x, width, yOf, unit, index, isTabStop }) {
    const { plotHeight, margin } = SweepChart;
    const name = state.report.results[point.result].name;
    const time = isKnown(mean) ? formatTime(mean, stddev) : "no time";
    const top = yOf((mean ?? 0) + (stddev ?? 0));
    const inset = Math.min(0.1 * width, 5);
    const box = (style, left, y) =>
      shape("rect", {
        class: style,
        x: x - width / 2 + left,
        y,
        width: width - 2 * left,
        height: yOf(0) - y,
        rx: 2,
      });
    const errorBar = () =>
      shape("path", { class: "error", d: `M${x - 4} ${top}h8m-4 0V${yOf(mean - stddev)}m-4 0h8` });

    const column = shape(
      "g",
      {
        class: `column ${this.inkOf(index)}`,
        role: "button",
        tabindex: isTabStop ? 0 : -1,
        "aria-label": `${name}: ${time}`,
        "aria-pressed": point.result === resultIndex(),
        onclick: () => showResult(point.result),
      },
      box("reach", 0, yOf(0) - plotHeight - margin.top + 2),
      isKnown(mean) && box("fill", inset, yOf(mean)),
      isKnown(mean) && isKnown(stddev) && errorBar(),
      width >= 24 &&
        shape(
          "text",
          { class: "strong", x, y: top - 5, "text-anchor": "middle" },
          isKnown(mean) ? threeDigits(mean * unit.factor) : "–",
        ),
    );
    const show = () => showResult(point.result);
    handleKeys(column, { Enter: show, " ": show });
    return addTooltip(column, () => [name, time]);
  }
}
