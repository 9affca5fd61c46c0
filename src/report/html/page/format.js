// Formats numbers as the text report does. An unknown number becomes "".
"use strict";

const isKnown = (figure) => figure !== undefined;

function threeDigits(value) {
  return value >= 999.5 ? value.toFixed(0) : value.toPrecision(3);
}

// A small number must not look like zero, so it becomes "<0.1".
function toFixedAboveZero(value, decimals) {
  const least = 10 ** -decimals;
  return value > 0 && value < least / 2 ? `<${least.toFixed(decimals)}` : value.toFixed(decimals);
}

function unitFor(ms) {
  if (ms < 1) return { name: "µs", factor: 1000 };
  return ms < 10000 ? { name: "ms", factor: 1 } : { name: "s", factor: 0.001 };
}

function formatTime(ms, stddev) {
  if (!isKnown(ms)) return "";
  if (ms === 0) return "0";
  const { name, factor } = unitFor(Math.abs(ms));
  const mean = threeDigits(ms * factor);
  if (!isKnown(stddev)) return `${mean} ${name}`;
  const decimals = mean.split(".")[1]?.length ?? 0;
  return `${mean} ${name} ± ${(stddev * factor).toFixed(decimals)}`;
}

// One unit and one number of decimals for a column, so that its figures line up.
function timeScale(largestMs, digits) {
  const { name, factor } = unitFor(largestMs);
  const wholeDigits = Math.floor(Math.log10(Math.max(largestMs * factor, 1))) + 1;
  const decimals = clamp(digits - wholeDigits, 0, factor > 1 ? 1 : 3);
  const format = (ms) => (isKnown(ms) ? toFixedAboveZero(ms * factor, decimals) : "");
  return { unit: name, format };
}

function formatPercent(fraction, decimals = 1) {
  return Number.isFinite(fraction) ? `${toFixedAboveZero(100 * fraction, decimals)}%` : "";
}

// "236M", or with a unit "236 MFLOP".
function formatQuantity(value, unit) {
  if (!(value > 0)) return "";
  const prefixes = ["", "k", "M", "G", "T", "P", "E"];
  const step = clamp(Math.floor(Math.log10(value / 0.9995) / 3), 0, prefixes.length - 1);
  const digits = step === 0 ? value.toFixed(0) : threeDigits(value / 1000 ** step);
  return unit ? `${digits} ${prefixes[step]}${unit}` : digits + prefixes[step];
}

function formatCalls(calls) {
  if (!isKnown(calls)) return "";
  return calls.toFixed(Math.abs(calls - Math.round(calls)) < 0.05 ? 0 : 1);
}

function formatRate(gflops) {
  return isKnown(gflops) ? gflops.toFixed(gflops < 9.95 ? 1 : 0) : "";
}

// The label of an axis tick, rounded to hide floating-point error.
function formatTick(value) {
  if (value >= 10000) return formatQuantity(value).replace(/\.0+(?=\D)/, "");
  return String(Number(value.toPrecision(6)));
}

function counted(count, one, several = `${one}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? one : several}`;
}

function shorten(text, letters) {
  return text.length > letters ? `${text.slice(0, letters - 1)}…` : text;
}

// To save room, drops the prefixes that most names of kernels and operators have.
const brief = (name) =>
  name.replace(/^(void )?(at::native::|aten::|torchvision::)?(\(anonymous namespace\)::)?/, "");

const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const joinKnown = (parts, separator = " · ") => parts.filter(Boolean).join(separator);
