// Writes the Python that reproduces each chart with rl.plot.

const quoted = (text) => JSON.stringify(text);
const truth = (isTrue) => (isTrue ? "True" : "False");

// Return a call of rl.plot that selects one cell, except in the dimensions `along` the plot.
// `isApart` means that the plot holds several regimes, so the legend must name this one.
function plotCall(name, { leaf, at }, variable, along, options, isApart = false) {
  const dims = measureOf(leaf, variable).dims.filter((dim) => !along.includes(dim));
  const cell = leaf.axes
    .filter((axis) => dims.includes(axis.dim))
    .map((axis) => axis.code[at[axis.dim]]);
  const result = isApart
    ? [`{${quoted(leaf.path)}: result${leaf.lookup}}`]
    : ["result", ...leaf.code];
  const what = name !== variable && `variable=${quoted(variable)}`;
  const seeds = at[HELD_OUT] && 'seed="held_out"';
  return `rl.plot.${name}(${joined([...result, what, ...cell, seeds, ...options])})`;
}

const isZoomed = (s) => isFinite(s.from) || isFinite(s.to);
const zoomKeyword = (s, points) =>
  isZoomed(s) &&
  points.length &&
  `${s.byHorizon ? "rounds" : "t"}=slice(${points[0].round}, ${points.at(-1).round})`;
const lacksRows = (variable, at) => hasRows(variable, at) && !view.rows.areInResults;
const notInResults = (what) => [
  `# The results lack the rows of this chart of ${what}: save it as CSV to plot them.`,
];

function limitsCode({ layout: { yaxis } }) {
  const ends = yaxis.range?.map((end) => number(yaxis.type === "log" ? 10 ** end : end, 4));
  return ends ? [`ax.set_ylim(${joined(ends)})`] : [];
}

function curvesCode(s, chart, curves) {
  const { variable, name } = s.metric;
  const isRisk = variable === "excess_risk";
  if (lacksRows(variable, s.at)) return notInResults(name);
  // rl.plot draws no single point.
  const lines = curves.filter(
    ({ leaf, points }) =>
      points.length &&
      measureOf(leaf, variable).dims.some((dim) => dim === "t" || dim === "rounds"),
  );
  if (!lines.length) return [];
  const differ = (property) => new Set(lines.map(property)).size > 1;
  const calls = lines.map(
    (line, i) =>
      (i ? "" : "ax = ") +
      plotCall(
        isRisk ? "excess_risk" : "regret",
        line,
        variable,
        ["rounds"],
        [
          zoomKeyword(s, line.points),
          isRisk
            ? `theory=${line.curves.length ? `[${joined(line.curves.map(quoted))}]` : truth(s.bounds)}`
            : !line.curves.length && "bound=False",
          ["loss", "regret"].includes(variable) && "comparator=False",
          `log=${truth(s.logY && (s.logX || isRisk))}`,
          i && "ax=ax",
        ],
        differ(({ leaf }) => leaf.regime),
      ),
  );
  const scales = isRisk
    ? s.logX === s.byHorizon
      ? []
      : [["x", s.logX]]
    : s.logX === s.logY
      ? []
      : [[s.logX ? "x" : "y", true]];
  const seeds = `mean of ${s.focus.heldOutSeeds} held-out seeds, or of all ${s.focus.seeds} in a picked cell`;
  return [
    ...calls,
    ...scales.map(([axis, isLog]) => `ax.set_${axis}scale("${isLog ? "log" : "linear"}")`),
    ...limitsCode(chart),
    ...(differ(({ at }) => !at[HELD_OUT]) ? [`ax.get_legend().set_title(${quoted(seeds)})`] : []),
  ];
}

// `experts` are those that are shown, if some are hidden.
function vectorCode(s, points, experts) {
  const {
    focus,
    at,
    vector: { variable, dims, entriesAreNumbers },
  } = s;
  if (lacksRows(variable, at)) return notInResults(variable);
  if (
    variable !== "weights" ||
    !dims.includes("t") ||
    points.length === 1 ||
    Object.values(at).includes(-1)
  ) {
    return [];
  }
  const shown =
    experts.length && `expert=[${joined(entriesAreNumbers ? experts : experts.map(quoted))}]`;
  return [
    `ax = ${plotCall("weights", { leaf: focus, at }, variable, [], [zoomKeyword(s, points), shown])}`,
    ...(s.logX ? ['ax.set_xscale("log")'] : []),
  ];
}

function mapCode(s, chart, at, along) {
  if (view.replay) return [];
  const { x, y } = chart;
  const options = y
    ? [`x=${quoted(x.dim)}`, `y=${quoted(y.dim)}`]
    : [`parameter=${quoted(x.dim)}`, !s.bounds && "bound=False", `log=${truth(s.logY)}`];
  const call = plotCall(
    y ? "heatmap" : "sweep",
    { leaf: s.focus, at },
    s.metric.variable,
    along,
    options,
  );
  return [`ax = ${call}`, ...(y ? [] : limitsCode(chart))];
}

// Find results.nc from the page's location, so that a page which is shared holds no private path.
function resultsPath() {
  const { protocol, host, pathname } =
    location.protocol === "file:" ? new URL("results.nc", location.href) : {};
  return protocol
    ? (host && `//${host}`) + decodeURIComponent(pathname).replace(/^\/(?=[A-Za-z]:)/, "")
    : "results.nc";
}

function programOf(charts) {
  const saved = (chart) =>
    chart.code[0].startsWith("ax = ")
      ? [`ax.figure.savefig(${quoted(`${fileName(chart)}.pdf`)})`]
      : [];
  const parts = charts
    .filter((chart) => chart.code.length)
    .map((chart) => [...chart.code, ...saved(chart)].join("\n"));
  const given = view.rows ? "the `results` of the replay that" : "what";
  const source =
    "inFolder" in $("#view").dataset
      ? `result = rl.open(${quoted(resultsPath())})`
      : `# \`result\` is ${given} rl.explore was given.`;
  return ["import regretlab as rl", source, ...parts].join("\n\n");
}
