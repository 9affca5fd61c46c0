// The top of the page: what was run, the headline, the findings and the warnings.
"use strict";

function drawBar() {
  const { report, result, clock } = state;
  const [subject, ...setting] = result.title ?? [];
  find("#subject").textContent = subject ?? "";
  find("#setting").textContent = find("#setting").title = setting.join("  ·  ");
  const resultNames = report.results.map((one) => one.name ?? "");
  fillChoice(find("#result-choice"), "Result", resultNames, resultIndex(), showResult);
  const clockNames = result.clocks.map((one) => `${sentence(one.label)} time`);
  fillChoice(find("#clock-choice"), "Clock", clockNames, result.clocks.indexOf(clock), showClock);
}

// If the result is part of a comparison, a generation or a sweep, the headline is about that.
function drawHeadline() {
  const { result } = state;
  const pairs = currentPairs().filter((pair) => pair.lead);
  const sweep = currentSweep();
  const wider = [currentGeneration()?.prompt, sweep].find((one) => one?.lead);
  const answers = pairs.length > 0 ? pairs : [wider ?? result];
  fill(
    find("#headlines"),
    answers.map(({ lead, aside }) => [
      lead && element("p", { class: "lead" }, lead),
      aside && element("p", { class: "aside" }, aside),
    ]),
  );

  const isOwnAnswer = answers[0] === result;
  const own = `${result.name}: ${result.lead}${result.aside ? ` (${result.aside})` : ""}.`;
  // A tuning is described both by its comparison and by its own result.
  const ofPairs = pairs.flatMap((pair) => pair.details ?? []);
  const said = [...ofPairs, ...answers.map((answer) => answer.lead)];
  const ofResult = (result.details ?? []).filter((sentence) => !said.includes(sentence));
  const remarks = [ofPairs, [!isOwnAnswer && result.lead && own, ...ofResult]];
  fill(
    find("#remarks"),
    (result.answers ?? []).map((text) => element("p", { class: "further" }, text)),
    remarks.map((sentences) => element("p", {}, joinKnown(sentences, " "))),
  );

  fill(
    find("#figures"),
    result.figures.map(({ label, value, note }) =>
      element(
        "div",
        {},
        element("dt", {}, label),
        element("dd", { class: "value" }, value),
        element("dd", { class: "note" }, note),
      ),
    ),
  );
}

// The shown result comes first. The other results' findings and warnings follow, with their names.
function resultsInTurn() {
  return [state.result, ...state.report.results.filter((other) => other !== state.result)];
}

function notice(style, kind, result, text, about) {
  const isOfSeveral = state.report.results.length > 1;
  return element(
    "li",
    { class: classes("notice", style) },
    element("span", { class: "kind" }, sentence(kind.replaceAll("-", " "))),
    element(
      "span",
      {},
      isOfSeveral && element("span", { class: "muted" }, `${result.name}: `),
      text,
    ),
    about?.length > 0 && element("span", { class: "about" }, about),
  );
}

function linksOfFinding(result, finding) {
  const mostLinks = 5;
  const rows = (finding.rows ?? []).map((name) => findRow(result, name)).filter(Boolean);
  const links = rows.slice(0, mostLinks).map((row) =>
    rowLink(row.layer ?? row, () => {
      if (result !== state.result) showResult(state.report.results.indexOf(result));
      choose(row);
    }),
  );
  const more = rows.length - links.length;
  return more > 0 ? [...links, element("span", { class: "muted" }, `and ${more} more`)] : links;
}

// A long list would push the charts off the first screen.
function fillNotices(list, notices, noun) {
  const mostShown = 4;
  if (notices.length <= mostShown + 1) return fill(list, notices);
  const rest = notices.length - mostShown;
  const showAll = link(`Show ${rest} more ${noun}`, () => {
    fill(list, notices);
    notices[mostShown].tabIndex = -1;
    notices[mostShown].focus();
  });
  return fill(list, notices.slice(0, mostShown), element("li", {}, showAll));
}

function drawFindings() {
  const rulesTold = new Set();
  const notices = [];
  for (const result of resultsInTurn()) {
    const untold = result.findings.filter((finding) => !rulesTold.has(finding.rule));
    for (const finding of untold) {
      rulesTold.add(finding.rule);
      notices.push(notice("", finding.kind, result, finding.text, linksOfFinding(result, finding)));
    }
  }
  keepingFocus(find("#findings"), () => fillNotices(find("#findings"), notices, "findings"));
}

function drawWarnings() {
  const notices = resultsInTurn().flatMap((result) =>
    (result.warnings ?? []).map((warning) => {
      const [kind, ...rest] = warning.split(": ");
      return notice("warning", kind, result, rest.join(": "));
    }),
  );
  fillNotices(find("#warnings"), notices, "warnings");
}

function mountSummary() {
  on(["result", "clock"], drawBar);
  on(["result"], drawHeadline);
  on(["result"], drawFindings);
  on(["result"], drawWarnings);
}
