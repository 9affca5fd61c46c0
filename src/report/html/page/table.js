// The tree as a table to fold, sort and search, and the flat tables. Only the visible lines are in
// the document, so a long table is as fast as a short one.
"use strict";

// Whether the text contains the pieces in order. They are a pattern split at its stars.
function hasPieces(text, pieces) {
  let from = 0;
  for (const piece of pieces) {
    const place = text.indexOf(piece, from);
    if (place < 0) return false;
    from = place + piece.length;
  }
  return true;
}

class Table {
  static lineHeight = 26;
  static headingHeight = 30;
  static linesInSight = 17;
  static deepestIndent = 16;

  card = find("#table");
  grid = find("#grid");
  body = find("#lines");
  tabs = [];
  tab;
  columns = [];
  sort; // A column's key and a direction; with none, the model's order.
  open = new Set();
  openBeforeSearch;
  onTheWay; // During a search: the matches, and the rows that lead to them.
  lines = [];

  constructor() {
    on(["result"], () => this.reset());
    on(["clock"], () => {
      this.showTab(this.tab);
      this.reveal();
    });
    on(["choice"], () => this.reveal());
    this.grid.addEventListener("scroll", () => this.drawLines());
    this.body.addEventListener("click", (event) => this.click(event));
    addTooltip(this.body, (event) => this.describe(event));
    find("#unfold").addEventListener("click", () => this.setOpen(this.tab.rows));
    find("#fold").addEventListener("click", () => this.setOpen(this.tab.top.children));
    find("#search").addEventListener("input", () => {
      this.search();
      if (!this.onTheWay) this.reveal();
    });
    handleKeys(find("#search"), {
      ArrowDown: () => this.goToNextMatch(),
      Enter: () => this.goToNextMatch(),
    });
    handleKeys(this.grid, {
      ArrowDown: () => this.step(1),
      ArrowUp: () => this.step(-1),
      PageDown: () => this.step(Table.linesInSight - 1),
      PageUp: () => this.step(1 - Table.linesInSight),
      Home: () => this.step(-Infinity),
      End: () => this.step(Infinity),
      ArrowRight: () => this.stepIn(),
      ArrowLeft: () => this.stepOut(),
      Enter: () => this.toggle(state.chosen),
      " ": () => this.toggle(state.chosen),
    });
  }

  reset() {
    const { top, rows, groups, ops, kernels, api } = state.result;
    const flat = (name, list) => ({ name, rows: list, top: { children: list } });
    this.tabs = [
      { name: "Tree", rows, top, isTree: true },
      flat("Groups", groups),
      flat("Operators", ops),
      flat("Kernels", kernels),
      flat("API calls", api),
    ].filter((tab) => tab.rows.length > 0);
    this.card.hidden = this.tabs.length === 0;
    this.tab = this.tabs.find((tab) => tab.name === this.tab?.name) ?? this.tabs[0];
    this.open = this.openAtFirst();
    this.openBeforeSearch = undefined;
    this.showTab(this.tab);
    this.reveal();
  }

  // Unfolds the top, and then the slowest layers below it while they fit.
  openAtFirst() {
    const leastShare = 0.04;
    const tops = state.result.top.children;
    const open = new Set();
    let room = 2 * Table.linesInSight - tops.length;
    const closed = [...tops];
    while (closed.length > 0) {
      closed.sort((first, second) => widthOf(first) - widthOf(second));
      const row = closed.pop();
      const isFirst = open.size === 0;
      const isWorthIt =
        row.children.some(isLayer) && row.children.length <= room && shareOf(row) >= leastShare;
      if (!isFirst && !isWorthIt) continue;
      open.add(row);
      room -= row.children.length;
      if (room > 0) closed.push(...row.children);
    }
    return open;
  }

  showTab(tab) {
    if (!tab) return;
    this.tab = tab;
    const names = this.tabs.map((one) => one.name);
    const showIndex = (index) => this.showTab(this.tabs[index]);
    fillChoice(find("#table-choice"), "Table", names, this.tabs.indexOf(tab), showIndex);
    if (names.length === 1) fill(find("#table-choice"), element("h2", {}, "Layers"));
    find("#fold").hidden = find("#unfold").hidden = !tab.isTree;

    const figures = columnsFor(tab.rows);
    this.columns = [nameColumn, ...figures];
    const leastNameWidth = 220;
    const widths = figures.map((column) => column.width);
    const leastWidth = widths.reduce((sum, width) => sum + width, leastNameWidth);
    this.grid.style.setProperty("--least-width", `${leastWidth}px`);
    const tracks = ["minmax(0, 1fr)", ...widths.map((width) => `${width}px`)];
    this.grid.style.setProperty("--columns", tracks.join(" "));
    this.drawHeadings();
    this.search();
  }

  drawHeadings() {
    const direction = this.sort?.isAscending ? "ascending" : "descending";
    keepingFocus(find("#headings"), () =>
      fill(
        find("#headings"),
        this.columns.map((column) =>
          element(
            "div",
            {
              role: "columnheader",
              class: column.isLeft ? undefined : "number",
              "aria-sort": column.key === this.sort?.key ? direction : undefined,
            },
            element(
              "button",
              {
                type: "button",
                title: column.hint,
                onclick: () => this.sortBy(column),
              },
              column.heading,
            ),
          ),
        ),
      ),
    );
  }

  // Numbers sort descending and names ascending. A second click reverses, a third unsorts.
  sortBy(column) {
    const natural = column === nameColumn;
    if (this.sort?.key !== column.key) this.sort = { key: column.key, isAscending: natural };
    else if (this.sort.isAscending === natural) this.sort.isAscending = !natural;
    else this.sort = undefined;
    this.grid.scrollTop = 0;
    this.drawHeadings();
    this.listLines();
  }

  search() {
    const query = find("#search").value.trim().toLowerCase();
    if (query) {
      const pieces = query.split("*");
      const matches = this.tab.rows.filter((row) => {
        row.searched ??= [titleOf(row), row.type, row.kernel, row.wrapped].join("\n").toLowerCase();
        return hasPieces(row.searched, pieces);
      });
      this.openBeforeSearch ??= this.open;
      this.open = new Set();
      for (const match of matches) {
        for (let row = match.up; row && !this.open.has(row); row = row.up) this.open.add(row);
      }
      state.matches = new Set(this.tab.isTree ? matches : []);
      this.onTheWay = new Set([...matches, ...this.open]);
      find("#match-count").textContent = counted(matches.length, "match", "matches");
    } else {
      this.open = this.openBeforeSearch ?? this.open;
      this.openBeforeSearch = this.onTheWay = undefined;
      find("#match-count").textContent = "";
    }
    if (!query || !this.tab.isTree) state.matches = undefined;
    this.grid.scrollTop = 0;
    this.listLines();
    announce("search");
  }

  // A search shows only the matches, their ancestors and their descendants.
  listLines() {
    const column = this.columns.find((one) => one.key === this.sort?.key);
    const order = column && orderBy(column, this.sort.isAscending);
    const isInMatch = (row) => !this.onTheWay.has(row) || state.matches?.has(row);
    this.lines = [];
    walk(
      this.tab.top,
      (row) => this.lines.push(row),
      (row) => {
        const isTop = row === this.tab.top;
        if (!isTop && !this.open.has(row)) return [];
        const showsAll = !this.onTheWay || (!isTop && isInMatch(row));
        const children = row.children.filter((child) => showsAll || this.onTheWay.has(child));
        return order ? children.sort(order) : children;
      },
    );
    this.lines.shift();
    this.body.style.height = `${this.lines.length * Table.lineHeight}px`;
    this.grid.setAttribute("aria-rowcount", this.lines.length + 1);
    this.drawLines();
  }

  drawLines() {
    const spare = 8;
    const firstInSight = Math.floor(this.grid.scrollTop / Table.lineHeight);
    const first = Math.max(firstInSight - spare, 0);
    const rows = this.lines.slice(first, firstInSight + Table.linesInSight + spare);
    fill(
      this.body,
      rows.map((row, offset) => this.makeLine(row, first + offset)),
    );
    const active = this.body.querySelector('[aria-selected="true"]');
    this.grid.setAttribute("aria-activedescendant", active?.id ?? "");
  }

  makeLine(row, index) {
    const indent = 14 * Math.min(row.depth, Table.deepestIndent);
    const title = element(
      "div",
      { role: "rowheader", class: "title" },
      this.tab.isTree && element("span", { class: "twisty", style: { marginLeft: `${indent}px` } }),
      this.tab.isTree &&
        state.result.families &&
        inkOf(row) === familyInk(row) &&
        swatch(classes(inkOf(row), row.isBackward && "backward")),
      element("span", { class: "name clipped" }, shorten(row.name, 250)),
      element("span", { class: "type clipped" }, remarkOn(row)),
    );
    const isFaint = row.kind === "rest" || (!row.hostWidth && !row.deviceWidth);
    return element(
      "div",
      {
        id: `line-${index}`,
        class: classes("line", isFaint && "faint", state.matches?.has(row) && "match"),
        role: "row",
        "aria-rowindex": index + 2,
        "aria-level": row.depth + 1,
        "aria-expanded": row.children.length > 0 ? this.open.has(row) : undefined,
        "aria-selected": row === state.chosen,
        style: { top: `${index * Table.lineHeight}px`, height: `${Table.lineHeight}px` },
      },
      title,
      this.columns
        .slice(1)
        .map((column) => element("div", { role: "gridcell", class: "number" }, column.cellOf(row))),
    );
  }

  // Unfolds and scrolls to what was chosen, on whichever tab it is.
  reveal() {
    const { chosen } = state;
    if (!this.tab) return;
    if (chosen && !this.lines.includes(chosen)) {
      const tab = this.tabs.find((one) => one.rows.includes(chosen));
      if (tab !== this.tab) this.showTab(tab);
      const ancestors = ancestorsOf(chosen);
      const isFound = (row) => state.matches?.has(row);
      if (this.onTheWay && !this.onTheWay.has(chosen) && !ancestors.some(isFound)) {
        find("#search").value = "";
        this.search();
      }
      for (const row of ancestors) this.open.add(row);
      this.listLines();
    }
    if (chosen) {
      const top = this.lines.indexOf(chosen) * Table.lineHeight;
      const room = this.grid.clientHeight - Table.headingHeight - Table.lineHeight;
      const { scrollTop } = this.grid;
      const isNear =
        top >= scrollTop - Table.lineHeight && top <= scrollTop + room + Table.lineHeight;
      this.grid.scrollTop = isNear ? clamp(scrollTop, top - room, top) : top - room / 2;
    }
    this.drawLines();
  }

  setOpen(rows) {
    this.open = new Set(rows);
    this.listLines();
  }

  toggle(row) {
    if (!row?.children.length) return;
    if (!this.open.delete(row)) this.open.add(row);
    this.listLines();
  }

  rowAt(event) {
    return this.lines[event.target.closest(".line")?.getAttribute("aria-rowindex") - 2];
  }

  describe(event) {
    const isCut =
      event.target.matches(".clipped") && event.target.scrollWidth > event.target.clientWidth;
    return isCut ? describeRow(this.rowAt(event)) : undefined;
  }

  click(event) {
    const row = this.rowAt(event);
    if (!row) return;
    const isOnTwisty = event.target.matches(".twisty") && row.children.length > 0;
    if (isOnTwisty || row === state.chosen) this.toggle(row);
    else choose(row);
  }

  step(distance) {
    const place = this.lines.indexOf(state.chosen) + distance;
    if (this.lines.length > 0) choose(this.lines[clamp(place, 0, this.lines.length - 1)]);
  }

  stepIn() {
    if (!state.chosen?.children.length) return;
    if (this.open.has(state.chosen)) this.step(1);
    else this.toggle(state.chosen);
  }

  stepOut() {
    if (state.chosen?.children.length && this.open.has(state.chosen)) this.toggle(state.chosen);
    else if (state.chosen?.depth > 0) choose(state.chosen.up);
  }

  goToNextMatch() {
    const matches = this.lines.filter((row) => state.matches?.has(row) ?? true);
    if (matches.length > 0) choose(matches[(matches.indexOf(state.chosen) + 1) % matches.length]);
  }
}
