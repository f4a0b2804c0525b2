// Saves a chart as a self-contained file: SVG with its title and notes, or CSV with columns that
// identify each row.

const ABOUT = ["regime", "setting", "forecaster", "cell", "seeds", "metric"];
const LETTERS_IN_A_TITLE = 80;
const LETTERS_IN_A_NOTE = 110;

const headingOf = ({ title, setting }) => (setting ? `${title} (${setting})` : title);
const fileName = (chart) =>
  headingOf(chart)
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]+/gu, "-")
    .slice(0, 60)
    .replace(/^-|-$/g, "");
const regimeText = (leaf) => joined([leaf.regime, leaf.description], ": ");

// Return the values of the ABOUT columns for a cell, leaving out the dimensions `along` a chart.
function aboutOf(leaf, variable, at, along) {
  const cell = cellText(leaf, at, (axis) => axis.chosen && !along.includes(axis.dim));
  return [
    regimeText(leaf),
    settingText(leaf, variable, at, along),
    leaf.label,
    cell,
    seedsOf(leaf, at),
    measureOf(leaf, variable).name,
  ];
}

const columnsFor = (variable) => [
  "mean",
  "low",
  "high",
  ...Object.keys(THEORY[variable] ?? { bound: "" }),
];
const columnsOf = (p, columns) =>
  columns.map((name) => (name === "mean" || !isNaN(p[name]) ? p[name] : ""));

// Return a CSV row for each time, with a column for each [name, points], or two for an envelope.
function wideRows(s, about, curves) {
  const times = curves[0]?.[1] ?? [];
  const ends = times[0]?.isEnvelope ? { low: ", least", high: ", greatest" } : { mean: "" };
  const headings = curves.flatMap(([name]) => Object.values(ends).map((ending) => name + ending));
  const values = (i) =>
    curves.flatMap(([, points]) => Object.keys(ends).map((end) => points[i][end]));
  return [
    [...ABOUT, xName(s), ...headings],
    ...times.map(({ x }, i) => [...about, xText(s.focus, x), ...values(i)]),
  ];
}

function save(chart, suffix, text) {
  const href = URL.createObjectURL(new Blob([text]));
  make("a", { href, download: `${fileName(chart)}.${suffix}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const linesOf = (text, letters) =>
  (text.match(new RegExp(`\\S.{0,${letters}}(?=\\s|$)|\\S+`, "g")) ?? []).map(plain);

// The SVG holds, from the top, the title, the notes, the chart and the legend.
async function saveSvg(chart) {
  const title = linesOf(headingOf(chart), LETTERS_IN_A_TITLE);
  const notes = [regimeText(scene().focus), joined(chart.notes, " ")].flatMap((text) =>
    linesOf(text, LETTERS_IN_A_NOTE),
  );
  const entries = chart.data.filter((trace) => trace.name).length;
  const [top, bottom] = [28 + 18 * title.length + 15 * notes.length, 64 + 20 * entries];
  const [width, height] = [760, top + 330 + bottom];
  const layout = layoutOf(chart, width, height);
  const above = (lines, yshift, font) => ({
    text: lines.join("<br>"),
    xref: "paper",
    yref: "paper",
    x: 0,
    y: 1,
    xanchor: "left",
    yanchor: "bottom",
    yshift,
    align: "left",
    showarrow: false,
    font,
  });
  layout.annotations = [
    above(title, 14 + 15 * notes.length, { size: 14 }),
    above(notes, 10, { size: 11, color: "#58636d" }),
  ];
  Object.assign(layout, {
    showlegend: entries > 0,
    legend: { yref: "container", y: 0, yanchor: "bottom", x: 0 },
  });
  Object.assign(layout.margin, { t: top, b: bottom });
  save(
    chart,
    "svg",
    await Plotly.toImage(
      { data: chart.data, layout },
      { format: "svg", width, height, imageDataOnly: true },
    ),
  );
}

// As in the commands' CSV files, text that a spreadsheet would run as a formula gets an apostrophe.
function saveCsv(chart) {
  const cell = (value) => {
    if (typeof value === "number") return String(value).replace("Infinity", "inf");
    return `"${(/^([\t\r\n]|\s*[=+\-@＝＋－＠])/.test(value) ? "'" : "") + value.replaceAll('"', '""')}"`;
  };
  save(chart, "csv", `\ufeff${chart.rows.map((row) => `${row.map(cell).join(",")}\r\n`).join("")}`);
}
