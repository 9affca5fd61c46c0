// The table's columns. A column is left out if no row has a value in it.
"use strict";

function figureColumn(key, heading, format, width, hint) {
  const figureOf = (row) => row[key];
  const cellOf = (row) => (row[key] === 0 ? "" : format(row[key]));
  return { key, heading, hint, width, figureOf, cellOf };
}

function shareColumn(rows) {
  const widest = largest(rows, widthOf);
  return {
    key: "share",
    heading: "Share",
    hint: `Of the run's ${state.clock?.label ?? ""} time`,
    width: 140,
    isLeft: true,
    figureOf: (row) => (widthOf(row) > 0 ? widthOf(row) : undefined),
    cellOf: (row) =>
      widthOf(row) > 0 &&
      element(
        "div",
        { class: "share" },
        element("span", { class: "number" }, formatPercent(shareOf(row))),
        element("div", {
          class: "bar ink-first",
          style: { width: `${(100 * widthOf(row)) / widest}%` },
        }),
      ),
  };
}

function columnsFor(rows) {
  const has = (key) => rows.some((row) => row[key] > 0);
  const digits = rows.length > 1000 ? 6 : 5; // The more rows, the smaller most of them are.
  const host = timeScale(
    largest(rows, (row) => Math.max(row.total ?? 0, row.backward ?? 0)),
    digits,
  );
  const device = timeScale(
    largest(rows, (row) => row.device),
    digits,
  );
  let totalName = has("device") ? "Host" : "Total";
  if (has("backward")) totalName = "Forward";

  const columns = [
    rows.some((row) => isKnown(row.calls) && row.calls !== 1 && row.calls !== 0) &&
      figureColumn("calls", "Calls", formatCalls, 58, "Calls in one run"),
    figureColumn("total", `${totalName} ${host.unit}`, host.format, 84, "Including its children"),
    figureColumn("stddev", "±", host.format, 58, "The standard deviation over runs"),
    figureColumn("backward", "Backward", host.format, 76, "On the host, including its children"),
    figureColumn(
      "own",
      "Own",
      host.format,
      66,
      "A layer's without its layers', and an operator's without what it calls",
    ),
    figureColumn("device", `GPU ${device.unit}`, device.format, 72, "Of the work that it launched"),
    shareColumn(rows),
    figureColumn("min", "Shortest", formatTime, 76, "Of single calls"),
    figureColumn("max", "Longest", formatTime, 76, "Of single calls"),
    figureColumn("flops", "FLOP", formatQuantity, 60, "A multiply-add counts as 2"),
    figureColumn("gflops", "GFLOP/s", formatRate, 70),
    figureColumn(
      "roof",
      "Roof",
      (roof) => formatPercent(roof, 0),
      54,
      "The least time that the machine could take, divided by the time taken",
    ),
  ];
  return columns.filter((column) => column && rows.some((row) => column.figureOf(row) > 0));
}

const nameColumn = { key: "name", heading: "Name", isLeft: true, figureOf: (row) => row.name };

// "layer2" comes before "layer10", and what is unknown comes last in either direction.
function orderBy(column, isAscending) {
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = column === nameColumn ? collator.compare : (first, second) => first - second;
  return (firstRow, secondRow) => {
    const [first, second] = [column.figureOf(firstRow), column.figureOf(secondRow)];
    if (!isKnown(first) || !isKnown(second)) return isKnown(second) - isKnown(first);
    return isAscending ? compare(first, second) : compare(second, first);
  };
}

// The notes after a row's name: its type, and what was fused.
function remarkOn(row) {
  if (standInFor(row) !== row) return joinKnown([row.type, `→ ${standInFor(row).name}`], " ");
  if (row.calls === 0) return joinKnown([row.type, "(not run)"], " ");
  const isTypeInName = isLayer(row) && row.name.startsWith(row.type);
  const absorbed = (row.absorbed ?? []).map((name) => `+${name}`);
  return joinKnown([!isTypeInName && row.type, ...absorbed], " ");
}
