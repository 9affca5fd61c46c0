// Makes elements. A name from a profile only ever becomes a text node or an attribute's value.
"use strict";

const find = (selector) => document.querySelector(selector);

// Accepts nested lists, and skips children that are false, undefined or empty.
function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child) node.append(child);
  }
  return node;
}

function configure(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value);
  }
  return fill(node, children);
}

function element(tag, attributes = {}, ...children) {
  return configure(document.createElement(tag), attributes, children);
}

function shape(tag, attributes = {}, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return configure(node, attributes, children);
}

const classes = (...names) => names.filter(Boolean).join(" ");
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

// Math.max(...values) fails on a long list.
function largest(items, figureOf) {
  return items.reduce((most, item) => Math.max(most, figureOf(item) ?? -Infinity), -Infinity);
}
const smallest = (items, figureOf) => -largest(items, (item) => -figureOf(item));

const swatch = (ink) => element("span", { class: `swatch ${ink}` });

// Text that is shortened to fit. A layer's path keeps its end, which says more than its start.
function clipped(tag, attributes, text, keepsEnd) {
  const longest = 250;
  const style = classes(attributes.class, "clipped", keepsEnd && "at-start");
  const shown = keepsEnd ? text.slice(-longest) : shorten(text.replace(/^void /, ""), longest);
  return element(tag, { ...attributes, class: style }, element("bdi", {}, shown));
}

function link(text, onclick, keepsEnd) {
  return clipped("button", { type: "button", class: "link", title: text, onclick }, text, keepsEnd);
}

// `entries` are pairs of a colour class and its meaning.
function fillLegend(card, entries) {
  const items = entries.map(([ink, text]) =>
    element("span", { class: "clipped", title: text }, swatch(ink), brief(text)),
  );
  fill(card.querySelector(".legend"), items);
}

// Runs `draw`, and then moves the focus to the control that replaced the focused one.
function keepingFocus(container, draw) {
  const controls = () => [...container.querySelectorAll("button, select, [tabindex]")];
  const place = controls().indexOf(document.activeElement);
  draw();
  if (place < 0) return;
  const after = controls();
  after[Math.min(place, after.length - 1)]?.focus({ preventScroll: true });
}

// A row of buttons, or a menu if they would not fit. It is hidden with under two choices.
function fillChoice(container, label, names, current, choose) {
  const mostLetters = 56;
  const makeButton = (name, index) =>
    element(
      "button",
      {
        type: "button",
        "aria-pressed": index === current,
        onclick: () => choose(index),
      },
      name,
    );
  keepingFocus(container, () => {
    if (names.length < 2) {
      fill(container);
    } else if (names.join("  ").length <= mostLetters) {
      const attributes = { class: "choice", role: "group", "aria-label": label };
      fill(container, element("div", attributes, names.map(makeButton)));
    } else {
      const menu = element(
        "select",
        { "aria-label": label },
        names.map((name) => element("option", {}, name)),
      );
      menu.selectedIndex = current;
      menu.addEventListener("change", () => choose(menu.selectedIndex));
      fill(container, menu);
    }
  });
}

// `actions` has a function for each key that the page handles.
function handleKeys(node, actions) {
  node.addEventListener("keydown", (event) => {
    const isPlain = !event.ctrlKey && !event.metaKey && !event.altKey;
    if (event.target !== node || !isPlain || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });
}

function hideTooltip() {
  find("#tooltip").hidden = true;
}

// `describe` takes the pointer's event, and gives the lines to show, if there are any.
function addTooltip(node, describe) {
  const gap = 14;
  const longestLine = 300;
  node.addEventListener("pointerleave", hideTooltip);
  node.addEventListener("pointermove", (event) => {
    const lines = describe(event)?.filter(Boolean);
    const tooltip = find("#tooltip");
    tooltip.hidden = !lines;
    if (!lines) return;
    fill(
      tooltip,
      lines.map((line) => element("div", {}, shorten(line, longestLine))),
    );
    tooltip.style.left = "0";
    const { offsetWidth: width, offsetHeight: height } = tooltip;
    const fitsBelow = event.clientY + gap + height < innerHeight;
    tooltip.style.left = `${clamp(event.clientX + gap, 0, innerWidth - width - gap)}px`;
    tooltip.style.top = `${event.clientY + (fitsBelow ? gap : -gap - height)}px`;
  });
  return node;
}
