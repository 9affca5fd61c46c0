// The roofline: each layer's rate against its arithmetic intensity, under the machine's ceilings.
"use strict";

// Maps `least` and `most` to the pixels `start` and `end`. Its ticks are round values between them.
function logAxis(least, most, start, end) {
  const decades = Math.log10(most / least);
  const multiples = decades <= 3 ? [1, 2, 5] : [1];
  const ticks = [];
  for (let power = Math.floor(Math.log10(least)); power <= Math.log10(most); ++power) {
    ticks.push(...multiples.map((multiple) => multiple * 10 ** power));
  }
  return {
    least,
    most,
    ticks: ticks.filter((tick) => tick >= least && tick <= most),
    at: (value) => start + ((end - start) * Math.log10(value / least)) / decades,
  };
}

class Roofline {
  static height = 340;
  static margin = { top: 10, right: 12, bottom: 38, left: 54 };
  static mostCircles = 300; // The shorter layers are dots, which cost the browser far less.

  card = find("#roofline");
  plot = find("#plot");
  points = []; // The longest first, each with its place in pixels.
  circles = [];
  marks;

  constructor() {
    on(["result", "size"], () => this.draw());
    on(["choice"], () => this.mark());
    this.plot.addEventListener("click", (event) => {
      const point = this.pointAt(event);
      if (point) choose(point.layer);
    });
    addTooltip(this.plot, (event) => {
      const point = this.pointAt(event);
      this.plot.classList.toggle("pointing", Boolean(point));
      return point && this.describe(point);
    });
    handleKeys(this.plot, { ArrowRight: () => this.step(1), ArrowLeft: () => this.step(-1) });
  }

  draw() {
    const { roofline, rows } = state.result;
    this.card.hidden = !roofline;
    if (!roofline) return;
    const width = Math.max(this.plot.clientWidth, 200);
    const { x, y } = this.makeAxes(roofline, width);
    const largestRadius = clamp(100 / Math.sqrt(roofline.points.length), 4, 11);
    this.points = roofline.points.map((point) => ({
      ...point,
      layer: rows[point.row],
      x: x.at(point.intensity),
      y: y.at(point.gflops),
      radius: Math.max(largestRadius * Math.sqrt(point.ms / roofline.points[0].ms), 3),
    }));
    this.circles = this.points.slice(0, Roofline.mostCircles).map((point) =>
      shape("circle", {
        class: `point ${familyInk(point.layer)}`,
        cx: point.x,
        cy: point.y,
        r: point.radius,
      }),
    );
    const dots = new Set(
      this.points
        .slice(Roofline.mostCircles)
        .map((point) => `M${Math.round(point.x)} ${Math.round(point.y)}h0`),
    );
    this.marks = shape("g");
    fill(
      this.plot,
      shape(
        "svg",
        { width, height: Roofline.height },
        this.makeGrid(x, y),
        this.makeRoofs(roofline, x, y),
        shape("path", { class: "crowd", d: [...dots].join("") }),
        this.circles,
        this.marks,
      ),
    );
    fillLegend(this.card, familyLegend(this.points.map((point) => point.layer)));
    const passesPeak = roofline.points.some(
      (point) => point.gflops > (roofline.integerPeak ?? roofline.peak),
    );
    find("#roofline-hint").textContent = joinKnown(
      [
        "A point is a layer's own work, and its area is its time.",
        !roofline.peak && "This profile has no ceilings.",
        passesPeak &&
          "Above the roof, an algorithm such as Winograd's skips some of the counted FLOPs.",
        "Arrow keys go from the longest to the shortest.",
      ],
      " ",
    );
    this.mark();
  }

  // The axes cover every point, and the corner where memory stops being the limit.
  makeAxes({ points, peak, integerPeak, bandwidths }, width) {
    const { height, margin } = Roofline;
    const corners = peak
      ? [{ intensity: peak / bandwidths.at(-1).gbytes, gflops: integerPeak ?? peak }]
      : [];
    const all = [...points, ...corners].filter((point) => point.intensity > 0 && point.gflops > 0);
    const range = (key, below, above) => [
      smallest(all, (point) => point[key]) / below,
      largest(all, (point) => point[key]) * above,
    ];
    return {
      x: logAxis(...range("intensity", 4, 2.5), margin.left, width - margin.right),
      y: logAxis(...range("gflops", 2.5, 2), height - margin.bottom, margin.top),
    };
  }

  makeGrid(x, y) {
    const [left, right, bottom, top] = [x.at(x.least), x.at(x.most), y.at(y.least), y.at(y.most)];
    const text = (attributes, content, anchor = "middle") =>
      shape("text", { ...attributes, "text-anchor": anchor }, content);
    return [
      shape("path", { class: "grid", fill: "none", d: `M${left} ${top}V${bottom}H${right}` }),
      x.ticks.map((tick) => [
        shape("path", { class: "grid", d: `M${x.at(tick)} ${top}V${bottom}` }),
        text({ x: x.at(tick), y: bottom + 15 }, formatTick(tick)),
      ]),
      y.ticks.map((tick) => [
        shape("path", { class: "grid", d: `M${left} ${y.at(tick)}H${right}` }),
        text({ x: left - 6, y: y.at(tick) + 4 }, formatTick(tick), "end"),
      ]),
      text({ x: (left + right) / 2, y: bottom + 33 }, "FLOP per byte"),
      text({ transform: `translate(10 ${(top + bottom) / 2}) rotate(-90)` }, "GFLOP/s"),
    ];
  }

  makeRoofs({ peak, integerPeak, bandwidths }, x, y) {
    if (!(peak > 0)) return undefined;
    const highest = Math.max(peak, integerPeak ?? 0);
    const fastest = largest(bandwidths, (level) => level.gbytes);
    const line = (from, to, isLesser) =>
      shape("path", {
        class: classes("roof", isLesser && "lesser"),
        d: `M${x.at(from[0])} ${y.at(from[1])}L${x.at(to[0])} ${y.at(to[1])}`,
      });
    const flat = (rate, label, isLesser) => [
      line([Math.max(rate / fastest, x.least), rate], [x.most, rate], isLesser),
      shape(
        "text",
        { class: "halo strong", x: x.at(x.most), y: y.at(rate) - 12, "text-anchor": "end" },
        label,
      ),
    ];
    // The lines of the caches lie close together, so only the outer two are named.
    const slope = (level) => {
      const start = Math.max(x.least, y.least / level.gbytes);
      const [from, to] = [
        [start, start * level.gbytes],
        [highest / level.gbytes, highest],
      ];
      if (!(to[0] > start)) return undefined;
      const isMemory = level === bandwidths.at(-1);
      const angle = Math.atan2(y.at(to[1]) - y.at(from[1]), x.at(to[0]) - x.at(from[0]));
      const degrees = (angle * 180) / Math.PI;
      const label =
        (isMemory || level.gbytes === fastest) &&
        shape(
          "text",
          {
            class: classes("halo", isMemory && "strong"),
            transform: `translate(${x.at(to[0])} ${y.at(to[1])}) rotate(${degrees})`,
            x: -40,
            y: isMemory ? 16 : -8,
            "text-anchor": "end",
          },
          `${level.name}, ${formatRate(level.gbytes)} GB/s`,
        );
      const hasRoom = x.at(to[0]) - x.at(from[0]) > 190;
      return [line(from, to, !isMemory), hasRoom && label];
    };
    return [
      bandwidths.map(slope),
      flat(peak, `${formatRate(peak)} GFLOP/s`, false),
      integerPeak > 0 && flat(integerPeak, `int8, ${formatRate(integerPeak)} GOP/s`, true),
    ];
  }

  // The selected layer's point gets a ring, and its children's points are highlighted.
  mark() {
    if (this.card.hidden) return;
    const layer = chosenLayer();
    const holdsLayers = Boolean(layer?.children.some(isLayer));
    for (const [index, circle] of this.circles.entries()) {
      circle.classList.toggle("dimmed", holdsLayers && !isWithin(this.points[index].layer, layer));
    }
    const point = this.points.find((one) => one.layer === layer);
    if (!point) return fill(this.marks);
    const isNearTheRight = point.x > 0.75 * this.plot.clientWidth;
    return fill(
      this.marks,
      shape("circle", { class: "ring", cx: point.x, cy: point.y, r: point.radius + 2 }),
      shape(
        "text",
        {
          class: "halo strong",
          x: point.x,
          y: point.y + point.radius + 17,
          "text-anchor": isNearTheRight ? "end" : "middle",
        },
        shorten(titleOf(layer), 60),
      ),
    );
  }

  pointAt(event) {
    const reach = 14;
    const box = this.plot.getBoundingClientRect();
    const distance = (point) =>
      Math.hypot(point.x - (event.clientX - box.left), point.y - (event.clientY - box.top));
    const least = smallest(this.points, distance);
    return least <= reach ? this.points.find((point) => distance(point) === least) : undefined;
  }

  describe({ layer, ms, gflops, intensity, roof }) {
    return [
      titleOf(layer),
      joinKnown([layer.type, formatTime(ms)]),
      `${formatRate(gflops)} GFLOP/s at ${threeDigits(intensity)} FLOP per byte`,
      isKnown(roof) && `${formatPercent(roof, 0)} of the roof`,
    ];
  }

  step(distance) {
    const place = this.points.findIndex((point) => point.layer === chosenLayer()) + distance;
    choose(this.points[clamp(place, 0, this.points.length - 1)].layer);
  }
}
