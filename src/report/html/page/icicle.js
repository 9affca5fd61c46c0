// The icicle: each row of the tree is a bar under its parent's, as wide as its time.
"use strict";

class Icicle {
  static levelHeight = 26;
  static thinnestCell = 4; // Pixels. Thinner neighbours are merged, to keep the cells few.
  static widestShared = 120; // Pixels. Zooming into a merged cell must always magnify it.
  static levelsAbove = 6;
  static levelsBelow = 14;

  card = find("#icicle");
  area = find("#cells");
  starts = new Map(); // Where each row that has a width starts, in milliseconds.
  view; // The row whose children are laid out, and the stretch of time that fills the area.
  cells = [];
  levels = 0; // The most levels ever drawn, so that zooming does not change the page's height.

  constructor() {
    on(["result", "clock"], () => this.reset());
    on(["choice"], () => this.reveal());
    on(["search", "size"], () => this.draw());
    find("#zoom-out").addEventListener("click", () => {
      this.area.focus({ preventScroll: true });
      this.zoomTo(state.result.top);
    });
    this.area.addEventListener("click", (event) => this.click(this.cellAt(event)));
    addTooltip(this.area, (event) => this.describe(this.cellAt(event)));
    handleKeys(this.area, {
      ArrowLeft: () => this.move((row) => this.neighbour(row, -1)),
      ArrowRight: () => this.move((row) => this.neighbour(row, 1)),
      ArrowUp: () => this.move((row) => row.up),
      ArrowDown: () => this.move((row) => this.widestOf(row.children)),
      Enter: () => this.zoomTo(this.marked() ?? this.view.row),
      Escape: () =>
        this.zoomTo(this.isWhole() ? (this.view.row.up ?? this.view.row) : this.view.row),
    });
  }

  reset() {
    this.card.hidden = !state.clock;
    if (!state.clock) return;
    const { top, rows } = state.result;
    this.starts = new Map([[top, 0]]);
    for (const row of [top, ...rows]) {
      let start = this.starts.get(row);
      for (const child of row.children) {
        if (!isKnown(start) || widthOf(child) === 0) continue;
        this.starts.set(child, start);
        start += widthOf(child);
      }
    }
    const drawn = rows.filter((row) => this.starts.has(row));
    const coloured = drawn.filter((row) => inkOf(row) === familyInk(row));
    const hasBackward = drawn.some((row) => row.isBackward);
    fillLegend(this.card, [
      ...familyLegend(coloured),
      ...(hasBackward ? [["ink-other backward", "backward"]] : []),
    ]);
    find("#whole").textContent = `${formatTime(state.clock.whole)} ${state.clock.meaning}`;
    this.levels = 0;
    this.zoomTo(top);
  }

  spanOf(row) {
    const from = this.starts.get(row);
    return { from, to: from + (row === state.result.top ? state.clock.whole : widthOf(row)) };
  }

  isWhole() {
    const { from, to } = this.spanOf(this.view.row);
    return from === this.view.from && to === this.view.to;
  }

  zoomTo(row, span = this.spanOf(row)) {
    this.view = { row, ...span };
    hideTooltip();
    this.draw();
  }

  marked() {
    const row = standInFor(state.chosen);
    return this.starts.has(row) ? row : undefined;
  }

  // Zooms out until the row that was selected in another view is visible.
  reveal() {
    if (!state.clock) return;
    const marked = this.marked();
    if (marked && !isWithin(this.view.row, marked)) {
      let { row } = this.view;
      while (!isWithin(marked, row)) row = row.up;
      if (marked.depth - row.depth > Icicle.levelsBelow) row = marked.up;
      const { from, to } = this.spanOf(marked);
      const isInSight = row === this.view.row && to > this.view.from && from < this.view.to;
      if (!isInSight) this.view = { row, ...this.spanOf(row) };
    }
    this.draw();
  }

  // The cells of a row's children. A cell that merges several children has no row of its own.
  cellsBelow(parent, pixelsPerMs) {
    const cells = [];
    let shared;
    for (const row of parent.children) {
      if (!this.starts.has(row)) continue;
      const { from, to } = this.spanOf(row);
      const middle = (from + to) / 2;
      if (middle < this.view.from || middle > this.view.to) continue;
      const isThin = (to - from) * pixelsPerMs < Icicle.thinnestCell;
      if (isThin && shared && (to - shared.from) * pixelsPerMs < Icicle.widestShared) {
        shared.rows.push(row);
        Object.assign(shared, { to, row: undefined });
      } else {
        cells.push({ from, to, row, rows: [row], depth: row.depth });
        shared = isThin ? cells.at(-1) : undefined;
      }
    }
    return cells.filter((cell) => (cell.to - cell.from) * pixelsPerMs >= 0.5);
  }

  layOut(pixelsPerMs) {
    const { row: zoomed, from, to } = this.view;
    const outer =
      zoomed.depth < 0 ? [] : [...ancestorsOf(zoomed).slice(-Icicle.levelsAbove), zoomed];
    const cells = outer.map((row) => ({
      from,
      to,
      row,
      rows: [row],
      depth: row.depth,
      isOuter: row !== zoomed,
    }));
    const pending = [zoomed];
    for (const parent of pending) {
      if (parent.depth - zoomed.depth >= Icicle.levelsBelow) break;
      for (const cell of this.cellsBelow(parent, pixelsPerMs)) {
        cells.push(cell);
        if (cell.row) pending.push(cell.row);
      }
    }
    // However thin the chosen row is, it gets a cell.
    const marked = this.marked();
    if (marked && isWithin(marked, zoomed) && !cells.some((cell) => cell.row === marked)) {
      const span = this.spanOf(marked);
      const isInSight = span.to > from && span.from < to;
      const isNear = marked.depth - zoomed.depth <= Icicle.levelsBelow;
      if (isInSight && isNear) {
        cells.push({ ...span, row: marked, rows: [marked], depth: marked.depth });
      }
    }
    return cells;
  }

  draw() {
    if (!state.clock) return;
    const { from, to } = this.view;
    const pixelsPerMs = this.area.clientWidth / (to - from);
    this.cells = this.layOut(pixelsPerMs);
    const firstDepth = smallest(this.cells, (cell) => cell.depth);
    const lit = state.chosen?.isFlat ? new Set(placesOf(state.chosen)) : state.matches;
    const marked = this.marked();

    fill(
      this.area,
      this.cells.map((cell, index) =>
        this.makeCell(cell, index, { pixelsPerMs, firstDepth, lit, marked }),
      ),
    );

    this.levels = Math.max(this.levels, largest(this.cells, (cell) => cell.depth) - firstDepth + 1);
    this.area.style.height = `${this.levels * Icicle.levelHeight}px`;
    const active = this.area.querySelector('[aria-selected="true"]');
    this.area.setAttribute("aria-activedescendant", active?.id ?? "");
    find("#zoom-out").disabled = this.view.row.depth < 0 && this.isWhole();
  }

  // `lit` is the set of rows to highlight for a search or a flat table's selection, if any.
  makeCell(cell, index, { pixelsPerMs, firstDepth, lit, marked }) {
    const { row } = cell;
    const width = (cell.to - cell.from) * pixelsPerMs;
    const isMarked = Boolean(row) && row === marked;
    return element(
      "div",
      {
        id: `cell-${index}`,
        class: classes(
          "cell",
          ...this.stylesOf(cell),
          width < 46 && "narrow",
          lit && !cell.rows.some((one) => lit.has(one)) && "dimmed",
        ),
        role: "treeitem",
        "aria-level": cell.depth + 1,
        "aria-selected": isMarked,
        "aria-label": this.nameOf(cell),
        style: {
          left: `${(cell.from - this.view.from) * pixelsPerMs}px`,
          top: `${(cell.depth - firstDepth) * Icicle.levelHeight}px`,
          width: `${Math.max(width - 1, isMarked ? 2 : 1)}px`,
          height: `${Icicle.levelHeight - 2}px`,
        },
      },
      this.labelOf(cell, width),
    );
  }

  stylesOf({ row, rows, isOuter }) {
    if (!row) return ["several", inkOf(this.widestOf(rows))];
    return [
      inkOf(row),
      isOuter && "outer",
      row.kind === "rest" && "rest",
      row.isBackward && "backward",
      isOnDevice(row) && "on-device",
    ];
  }

  nameOf({ row, rows }) {
    return row ? titleOf(row) : `${rows.length} more`;
  }

  // A node shows its type, not its generated name. A numbered layer shows its parent's name too.
  shortNameOf(row) {
    if (row.kind === "node") return row.type ?? row.name;
    if (!isLayer(row)) return brief(row.name);
    return /^\d+$/.test(row.name) && row.depth > 1 ? `${row.up.name}.${row.name}` : row.name;
  }

  labelOf(cell, width) {
    const { row } = cell;
    const letterWidth = 6.5;
    if (width < 30) return undefined;
    if (!row) return width > 70 && element("span", { class: "count" }, this.nameOf(cell));
    const name = shorten(this.shortNameOf(row), 250);
    const time = formatTime(timeOf(row));
    const hasRoom = (name.length + time.length + 3) * letterWidth < width;
    return [name, hasRoom && element("span", { class: "time" }, time)];
  }

  cellAt(event) {
    return this.cells[[...this.area.children].indexOf(event.target.closest(".cell"))];
  }

  describe(cell) {
    if (!cell) return undefined;
    if (cell.row) return describeRow(cell.row);
    const time = formatTime(cell.to - cell.from);
    return [counted(cell.rows.length, "small row"), `${time} together. Click to zoom.`];
  }

  click(cell) {
    if (!cell) return;
    if (!cell.row) {
      this.zoomTo(cell.rows[0].up, { from: cell.from, to: cell.to });
    } else if (cell.isOuter || cell.row === state.chosen) {
      this.zoomTo(cell.row);
      choose(cell.row);
    } else {
      choose(cell.row);
    }
  }

  widestOf(rows) {
    const widest = largest(rows, widthOf);
    return rows.find((row) => widthOf(row) === widest);
  }

  neighbour(row, step) {
    const siblings = row.up.children.filter((sibling) => this.starts.has(sibling));
    return siblings[siblings.indexOf(row) + step];
  }

  move(next) {
    const marked = this.marked();
    const row = marked ? next(marked) : this.widestOf(this.view.row.children);
    if (this.starts.has(row) && row.depth >= 0) choose(row);
  }
}
