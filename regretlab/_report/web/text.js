// Formats numbers, dates, cells and settings as text.

const capital = (text) => text[0].toUpperCase() + text.slice(1);
const count = (value) => value.toLocaleString("en");

// Escape text for Plotly, which would otherwise read some HTML in it.
const plain = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function number(value, digits = 5) {
  if (!isFinite(value)) return isNaN(value) ? "NaN" : value > 0 ? "∞" : "-∞";
  const size = Math.abs(value);
  if (size >= 10 ** digits && size < 1e9) return value.toFixed(0);
  const rounded = Number(value.toPrecision(digits));
  return size && (size < 1e-4 || size >= 1e9) ? rounded.toExponential() : String(rounded);
}

function withInterval({ mean, low, high, isEnvelope }) {
  if (!(high > low)) return number(mean);
  if (isEnvelope) return `${number(low)} to ${number(high)}`;
  const isCentred =
    isFinite(high - low) &&
    Math.abs(high + low - 2 * mean) <= 1e-3 * (high - low) + 1e-6 * Math.abs(mean);
  return `${number(mean)} ${isCentred ? `± ${number(high - mean, 2)}` : `(${number(low, 3)} to ${number(high, 3)})`}`;
}

const dateText = (ms) =>
  new Date(ms)
    .toISOString()
    .replace(/(T00:00)?(:00)?(\.000)?Z/, "")
    .replace("T", " ");
const xText = (leaf, x) => (leaf.dated ? dateText(x) : String(x));
const xName = (s) => (s.focus.dated ? "date" : s.byHorizon ? "horizon" : "round");
const nameWithUnits = ({ name, units }) => (units ? `${name} (${units})` : name);
const valueText = (axis, index) => joined([axis.texts[index] ?? "missing", axis.units], " ");

// Name one value of an axis, as in "β = 0.5". A point is named by its parameters.
function placeText(axis, index) {
  return joined(
    (axis.parameters.length ? axis.parameters : [axis]).map(
      (one) => `${one.name} = ${valueText(one, index)}`,
    ),
  );
}

// Name a cell, as in "β = 0.5, α = 0.01".
function cellText(leaf, at, isWanted) {
  return joined(
    leaf.axes
      .filter((axis) => axis.texts.length > 1 && isWanted(axis))
      .map((axis) => placeText(axis, at[axis.dim])),
  );
}

// Name the values that the learner does not choose, as in "gap = 0.1", except the dimensions
// `along` a chart.
function settingText(leaf, variable, at, along) {
  if (view.rows && !along.includes("series")) return seriesText(variable, at);
  if (view.rows?.isPooled) return POOLED;
  const dims = measureOf(leaf, variable)?.dims ?? [];
  return cellText(
    leaf,
    at,
    (axis) => !axis.chosen && dims.includes(axis.dim) && !along.includes(axis.dim),
  );
}

const lineCell = ({ leaf, at, isPin }) =>
  isPin && view.rows
    ? seriesText("gain", at)
    : cellText(leaf, at, (axis) => axis.chosen || (isPin && axis.dim !== "rounds"));
const lineLabel = (s, { leaf }) => (leaf.regime === s.regime.name ? leaf.label : leaf.path);
const lineName = (s, line) => joined([lineLabel(s, line), lineCell(line)], ": ");

function* thinningNotes(leaf, variable, at, whose) {
  if (hasRows(variable, at)) return;
  const block = blockOf(measureOf(leaf, variable), at);
  if (block.points < block.of) {
    yield `Thinned to fit: ${block.points} of ${block.of} checkpoints are shown for ${whose}.`;
  }
}

function* undrawnNotes(values, whose, isLog) {
  const odd = values.filter((value) => !isFinite(value) || (isLog && value <= 0));
  const kinds = odd.map((value) => (isFinite(value) ? "at or below 0" : number(value)));
  const counts = [...new Set(kinds)].map(
    (kind) => `${kinds.filter((k) => k === kind).length} ${kind}`,
  );
  if (odd.length) yield `Values of ${whose} that cannot be drawn: ${counts.join(", ")}.`;
}
