// Reads the result that view.py packed, and selects the part of it that the URL asks for.
//
//   address   the URL's fragment, which holds all the state of the controls
//   scene, s  everything that is on screen, worked out from the address
//   leaf      one forecaster's result in one regime; `focus` is the selected one
//   measure   one variable of a leaf, with its numbers in one or more blocks
//   at        a cell, as {dimension: index}
//   chosen    said of an axis whose value the learner chooses, such as its learning rate
//   look      the number of a line's colour and dashes
//   pin       a cell whose curve stays on screen while the controls move on
"use strict";

const $ = (selector, within = document) => within.querySelector(selector);
const view = JSON.parse($("#view").textContent);
let address = new URLSearchParams(location.hash.slice(1));

const range = (count) => [...Array(count).keys()];
const named = (items, key, wanted) => items.find((item) => item[key] === wanted);
const joined = (parts, separator = ", ") => parts.filter(Boolean).join(separator);
const measureOf = (leaf, variable) => named(leaf.measures, "variable", variable);
const cellKey = (leaf, axis) => (axis.chosen ? `${leaf.path}.${axis.dim}` : `at.${axis.dim}`);

// Return an array's entry at {dim: index}. An array omits the dimensions that it is constant along.
function entry(array, at) {
  if (!array.values) {
    const text = atob(array.data);
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    array.values = new (array.bits === 64 ? Float64Array : Float32Array)(bytes.buffer);
  }
  return array.values[array.sizes.reduce((flat, [dim, size]) => flat * size + (at[dim] ?? 0), 0)];
}

// Return a forecaster's best cells for a metric, or for its main metric if it lacks that one.
const choiceOf = (leaf, variable) =>
  named(leaf.choices, "name", measureOf(leaf, variable)?.choice) ?? leaf.choices[0];

function bestIndex(choice, axis, at) {
  const best = named(choice?.best ?? [], "dim", axis.dim);
  return (best && entry(best, at)) ?? 0;
}

// Return a forecaster's cell as {dim: index}, with -1 for a value of the regime's that it lacks.
// Until the reader picks one, it is the best for the metric, and is shown on the seeds that did not
// choose it. HELD_OUT then holds the name of that choice.
const HELD_OUT = Symbol("held out");
function cellOf(leaf, problem, variable) {
  const choice = choiceOf(leaf, variable);
  const at = { [HELD_OUT]: choice?.isHeldOut && choice.name };
  for (const axis of leaf.axes.filter((axis) => !axis.chosen)) {
    at[axis.dim] = problem.has(axis.dim) ? axis.texts.indexOf(problem.get(axis.dim)) : 0;
  }
  for (const axis of leaf.axes.filter((axis) => axis.chosen)) {
    const asked = axis.texts.indexOf(address.get(cellKey(leaf, axis)));
    at[axis.dim] = asked >= 0 ? asked : bestIndex(choice, axis, at);
    if (asked >= 0) at[HELD_OUT] = false;
  }
  return at;
}

const seedsOf = (leaf, at) => (at[HELD_OUT] ? leaf.heldOutSeeds : leaf.seeds);
const pinOf = (leaf, at) =>
  JSON.stringify([leaf.path, ...leaf.axes.map((a) => a.texts[at[a.dim]])]);

// Return the line of a pinned cell in a list, which is empty if the pin is from another study.
function pinned(id) {
  try {
    const [path, ...texts] = JSON.parse(id);
    const leaf = named(view.leaves, "path", path);
    const at = Object.fromEntries(
      leaf.axes.map((axis, i) => [axis.dim, axis.texts.indexOf(texts[i])]),
    );
    return Object.values(at).includes(-1) ? [] : [{ id, leaf, at, isPin: true }];
  } catch {
    return [];
  }
}

// Return all that is on screen. Whatever the address omits, or gets wrong, takes its default.
function scene() {
  const regime = named(view.regimes, "name", address.get("regime")) ?? view.regimes[0];
  const leaves = view.leaves.filter((leaf) => leaf.regime === regime.name);
  const isSwept = (leaf) => leaf.axes.some((axis) => axis.chosen && axis.texts.length > 1);
  const winner = named(leaves, "label", regime.winner) ?? leaves[0];
  const focus =
    named(leaves, "label", address.get("forecaster")) ??
    [winner, ...leaves].find(isSwept) ??
    winner;

  const problem = new Map(regime.problem);
  for (const axis of leaves.flatMap((leaf) => leaf.axes).filter((axis) => !axis.chosen)) {
    const asked = address.get(`at.${axis.dim}`);
    if (axis.texts.includes(asked)) problem.set(axis.dim, asked);
  }
  const measures = [...new Set([focus, ...leaves])].flatMap((leaf) => leaf.measures);
  const hasOwnChart = (measure) =>
    measure.vector || (view.replay && measure.variable === "prediction");
  const metrics = measures.filter(
    (m) => !hasOwnChart(m) && named(measures, "variable", m.variable) === m,
  );
  const metric = named(metrics, "variable", address.get("metric")) ?? metrics[0];
  const vectors = focus.measures.filter((measure) => measure.vector);
  const vector =
    named(vectors, "variable", address.get("vector")) ??
    named(vectors, "variable", "weights") ??
    vectors[0];

  // A line's id is its label alone, so one that is hidden stays hidden in every regime.
  const lines = leaves.map((leaf) => ({
    id: leaf.label,
    leaf,
    at: cellOf(leaf, problem, metric?.variable),
    look: leaf.look,
  }));
  const looks = 1 + Math.max(...view.leaves.map((leaf) => leaf.look));
  const pins = [...new Set(address.getAll("pin"))].flatMap(pinned);
  lines.push(...pins.map((pin, i) => ({ ...pin, look: looks + i })));
  for (const line of lines) line.isHidden = address.getAll("hide").includes(line.id);

  const { at } = named(lines, "leaf", focus);
  const times = timesOf(focus, (metric ?? vector)?.variable, at);
  const flag = (name, otherwise) => (address.has(name) ? address.get(name) === "1" : otherwise);
  const byHorizon =
    !measures.some((measure) => measure.dims.includes("t")) && !!named(focus.axes, "dim", "rounds");
  const hasBounds = (leaf) => leaf.theory.some((block) => block.arrays.bound);
  return {
    regime,
    leaves,
    focus,
    at,
    lines,
    metrics,
    metric,
    vectors,
    vector,
    byHorizon,
    times,
    ...zoomOver(times),
    logX: flag("logx", byHorizon) && !focus.dated,
    logY: flag("logy", metric?.variable === "excess_risk" && leaves.some(hasBounds)),
    bounds: flag("bounds", true),
  };
}

const UNZOOMED = { from: -Infinity, to: Infinity };

// Return the address's zoom, ignoring one that misses all the times, as after a change of series.
function zoomOver(times) {
  const limit = (name) =>
    isNaN(parseFloat(address.get(name))) ? UNZOOMED[name] : parseFloat(address.get(name));
  const [from, to] = [limit("from"), limit("to")];
  return from > times.at(-1) || to < times[0] || from > to ? UNZOOMED : { from, to };
}

// Return the first and last index that a zoom shows, widened if that is too few points for a line.
function windowOf({ from, to }, times) {
  const first = times.filter((x) => x < from).length;
  const last = times.findLastIndex((x) => x <= to);
  if (last > first) return [first, last];
  return [
    Math.max(0, Math.min(first - 1, times.length - 2)),
    Math.min(times.length - 1, Math.max(last + 1, 1)),
  ];
}

const holds = (block, at) => Object.entries(block.only).every(([dim, i]) => at[dim] === i);

// Return the first block that holds a cell. The more detailed blocks of single cells come first.
function blockOf(measure, at) {
  if (!measure || measure.dims.some((dim) => at[dim] < 0)) return undefined;
  const hasSeeds = (block) =>
    at[HELD_OUT] ? block.heldOut.includes(at[HELD_OUT]) : !block.heldOut.length;
  return measure.blocks.find((block) => hasSeeds(block) && holds(block, at));
}

// Return a mean with its interval and bound. A negative margin marks a fragile mean, which a few
// seeds carry. Only an interval that is not Student's has stored ends.
function pointAt({ arrays }, at) {
  const value = (name, otherwise = NaN) => (arrays[name] ? entry(arrays[name], at) : otherwise);
  const mean = value("mean");
  const margin = value("margin");
  return {
    mean,
    low: value("low", mean - Math.abs(margin)),
    high: value("high", mean + Math.abs(margin)),
    isFragile: margin < 0,
    bound: value("bound"),
  };
}

// The curves of rl.risk_curves that go with a variable, by the name that a point gives each.
const THEORY = {
  excess_risk: { exact: "exact", bound: "bound", noise_free: "noise_free", floor: "floor" },
  pseudo_regret: { bound: "pseudo_regret_bound" },
};
const theoryBlockOf = (leaf, at) => leaf.theory.find((block) => holds(block, at));

// Return theory's values for a cell in round x. With very many checkpoints, some have none.
function theoryAt(leaf, variable, at, x) {
  const arrays = theoryBlockOf(leaf, at)?.arrays ?? {};
  if (arrays.x) {
    arrays.x.places ??= new Map(
      range(arrays.x.sizes[0][1]).map((t) => [entry(arrays.x, { t }), t]),
    );
  }
  const t = arrays.x ? arrays.x.places.get(x) : 0;
  const known = Object.entries(THEORY[variable] ?? {}).filter(
    ([, name]) => arrays[name] && t !== undefined,
  );
  return Object.fromEntries(known.map(([role, name]) => [role, entry(arrays[name], { ...at, t })]));
}

// Return a cell's values at each checkpoint or horizon. Past the end of a series, x is NaN.
function checkpointsOf(leaf, variable, at) {
  const measure = measureOf(leaf, variable);
  const block = blockOf(measure, at);
  if (!block) return [];
  const horizons = !measure.dims.includes("t") && named(leaf.axes, "dim", "rounds");
  const { x, round, outcome, bound } = block.arrays;
  return range(horizons ? horizons.texts.length : block.points).map((i) => {
    const here = { ...at, [horizons ? "rounds" : "t"]: i };
    const place = x ? entry(x, here) : horizons ? horizons.numbers[i] : leaf.rounds;
    return {
      ...pointAt(block, here),
      ...(bound ? {} : theoryAt(leaf, variable, here, place)),
      x: place,
      round: round ? entry(round, here) : place,
      outcome: outcome && entry(outcome, here),
    };
  });
}

// Return a curve's points within a zoom: a replay's rows if the page has them, or else checkpoints.
function pointsOf(leaf, variable, at, zoom = UNZOOMED) {
  if (hasRows(variable, at)) return rowsOf(leaf, variable, at, zoom);
  const points = checkpointsOf(leaf, variable, at).filter((point) => isFinite(point.x));
  const [first, last] = windowOf(
    zoom,
    points.map((point) => point.x),
  );
  return points.slice(first, last + 1);
}

const timesOf = (leaf, variable, at) =>
  hasRows(variable, at)
    ? rowTimes(variable, at)
    : pointsOf(leaf, variable, at).map((point) => point.x);
const lastPointOf = (leaf, variable, at) =>
  (hasRows(variable, at) ? pointsOf : checkpointsOf)(leaf, variable, at).at(-1);
