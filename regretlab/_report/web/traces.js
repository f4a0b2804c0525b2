// Builds the parts of Plotly's traces and layouts that the charts share.
//
// A chart is a function of the scene. It returns nothing if the result has no such chart, and else:
//   title, setting   what it shows, and in which regime, setting or series
//   data, layout     for Plotly
//   notes, hint      how to read it, which a saved picture keeps, and how to use it
//   rows             its numbers for CSV, with the headings first
//   code             the lines of Python that draw it
//   hasTheory        whether it has a bound or other theory to draw

const INK = "#1c2329";
const GREY = "#8a939b";
const ORANGE = "#d55e00";
const DASHES = ["solid", "9px,2px", "10px,2px,2px,2px", "4px,2px"];
const HEADROOM = 2.5; // a bound may stretch the axis to this many times the means
const MOST_MARKS = 400;

const colourOf = (look) => view.colours[look % view.colours.length];
const drawn = (value) => (isFinite(value) ? value : null);
const extreme = (pick, values) => values.filter(isFinite).reduce((a, b) => pick(a, b), pick());
const xs = (leaf, points) => points.map((point) => (leaf.dated ? dateText(point.x) : point.x));
const hovering = (text) => ({ text, hovertemplate: "%{text}<extra></extra>" });
const UNLISTED = { hoverinfo: "skip", showlegend: false };

function overTime(s, title) {
  const [first, last] = windowOf(s, s.times).map((i) => s.times[i]);
  const switches = s.byHorizon ? [] : s.focus.switches.filter((t) => t >= first && t <= last);
  const line = { color: GREY, width: 1, dash: "dot" };
  return {
    xaxis: { title: { text: xName(s) }, type: s.focus.dated ? "date" : s.logX ? "log" : "linear" },
    yaxis: { title: { text: plain(title) }, fixedrange: true },
    shapes: switches
      .slice(0, MOST_MARKS)
      .map((t) => ({ type: "line", x0: t, x1: t, yref: "paper", y0: 0, y1: 1, line })),
    hovermode: "x unified",
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  };
}

// Return the layout of an axis whose values are evenly spaced, each at its index.
function evenAxis(axis, most) {
  const { texts } = axis;
  const tickvals = range(texts.length).filter((i) => i % Math.ceil(texts.length / most) === 0);
  const ticktext = tickvals.map((i) =>
    plain(texts[i].length > 18 ? `${texts[i].slice(0, 17)}…` : texts[i]),
  );
  return {
    title: { text: plain(nameWithUnits(axis)) },
    tickvals,
    ticktext,
    range: [-0.5, texts.length - 0.5],
    fixedrange: true,
    showgrid: false,
    zeroline: false,
  };
}

// Plotly labels a log axis between its powers of ten with a lone digit, unless it is given a format.
function logTicks(axis, values) {
  const logs = axis.range ?? values.filter((value) => value > 0).map(Math.log10);
  const decades = extreme(Math.max, logs) - extreme(Math.min, logs);
  return {
    tickformat: "~g",
    ...(decades < 1 ? {} : { dtick: decades < 2.5 ? "D2" : Math.ceil(decades / 7) }),
  };
}

function layoutOf({ data, layout }, width, height) {
  const axis = (given, along) => ({
    gridcolor: "#e9ecef",
    zerolinecolor: "#c5ccd2",
    exponentformat: "e",
    minexponent: 5,
    automargin: true,
    ...given,
    title: { ...given.title, standoff: 8 },
    ...(given.type === "log" &&
      logTicks(
        given,
        data.flatMap((trace) => trace[along] ?? []),
      )),
  });
  return {
    ...layout,
    width,
    height,
    xaxis: axis(layout.xaxis, "x"),
    yaxis: axis(layout.yaxis, "y"),
    showlegend: false,
    font: { family: "system-ui, sans-serif", size: 12, color: INK },
    margin: { l: 64, r: 16, t: 10, b: 44 },
    hoverlabel: { bgcolor: "#fff", font: { color: INK } },
  };
}

const CURVES = {
  exact: {
    name: "exact mean",
    width: 7,
    dash: "solid",
    opacity: 0.28,
    key: "A wide pale line is the exact mean.",
  },
  bound: { name: "bound", width: 1.2, dash: "5px,5px", key: "Thin dashes are a bound." },
  noise_free: {
    name: "path without noise",
    width: 1,
    dash: "10px,3px,2px,3px",
    key: "Dashes and dots are the path without noise.",
  },
  floor: {
    name: "floor",
    width: 0.7,
    dash: "solid",
    key: "A hairline is the floor that the share sets.",
  },
};
const known = (points, kinds) => kinds.filter((kind) => points.some((p) => isFinite(p[kind])));
const keysOf = (data) =>
  Object.keys(CURVES)
    .filter((kind) => named(data, "meta", kind))
    .map((kind) => CURVES[kind].key);

// As in rl.plot.excess_risk, a lone line gets every curve, and each of several only the main one.
function theoryCurves(points, isAlone) {
  return isAlone
    ? known(points, Object.keys(CURVES))
    : [...known(points, ["exact", "bound"]).slice(0, 1), ...known(points, ["floor"])];
}

// Return the area between two curves, as a closed outline for each stretch without a gap. Filling
// from one trace to the next would make Plotly list the hover text backwards.
function areaOf(x, lows, highs, look) {
  const outline = { x: [], y: [] };
  for (let first = 0, end = 0; first < x.length; first = ++end) {
    while (isFinite(lows[end]) && isFinite(highs[end])) end++;
    const there = range(end - first).map((i) => first + i);
    const back = there.toReversed();
    if (!there.length) continue;
    outline.x.push(...[...there, ...back].map((i) => x[i]), null);
    outline.y.push(...there.map((i) => lows[i]), ...back.map((i) => highs[i]), null);
  }
  return { ...outline, mode: "lines", fill: "toself", hoverinfo: "skip", ...look };
}

// Return the traces of the least and greatest values in each stretch of a replay's rows.
function envelopeOf(x, points, name, color, isFilled) {
  const [lows, highs] = ["low", "high"].map((end) => points.map((p) => p[end]));
  return [
    areaOf(x, lows, highs, {
      name: plain(name),
      meta: "envelope",
      line: { color, width: 0.8 },
      fillcolor: color + (isFilled ? "30" : "00"),
    }),
    {
      x,
      y: highs.map(drawn),
      mode: "lines",
      line: { color, width: 0.8 },
      showlegend: false,
      ...hovering(points.map((p) => `${plain(name)}: <b>${withInterval(p)}</b>`)),
    },
  ];
}

// Return the traces of a mean, its band (unless it is fragile) and the named curves of theory.
function tracesOf(x, points, name, look, { isBold, curves = [], isApart, isFilled }) {
  const color = colourOf(look);
  const isShort = points.length < 10;
  if (points[0]?.isEnvelope) return envelopeOf(x, points, name, color, isFilled);
  const ends = (end) => points.map((p) => (p.isFragile ? p.mean : p[end]));
  const isWhole =
    !isApart && points.length > 1 && [...ends("low"), ...ends("high")].every(isFinite);
  const reach = (end) => ends(end).map((value, i) => drawn(Math.abs(value - points[i].mean)));
  const traces = isWhole
    ? [
        areaOf(x, ends("low"), ends("high"), {
          meta: "band",
          line: { width: 0 },
          fillcolor: `${color}30`,
          showlegend: false,
        }),
      ]
    : [];
  traces.push({
    x,
    y: points.map((p) => drawn(p.mean)),
    name: plain(name),
    meta: "mean",
    mode: isApart
      ? "markers"
      : isShort || points.some((p) => !isFinite(p.mean))
        ? "lines+markers"
        : "lines",
    marker: { size: points.length > 500 ? 3 : 5, color },
    line: {
      color,
      width: (isBold ? 2.6 : 1.6) / (points.length > 500 ? 2 : 1),
      dash: DASHES[Math.floor(look / view.colours.length) % DASHES.length],
    },
    error_y: {
      visible: !isWhole && points.length <= MOST_MARKS && points.some((p) => p.high > p.low),
      array: reach("high"),
      arrayminus: reach("low"),
      color,
      thickness: 1,
      width: points.length > 30 ? 0 : 4,
    },
    ...hovering(
      points.map(
        (p) =>
          `${plain(name)}: <b>${withInterval(p)}</b>${p.isFragile ? " (a few seeds carry it)" : ""}`,
      ),
    ),
  });
  for (const kind of curves) {
    const { name: what, width, dash, opacity } = CURVES[kind];
    traces.push({
      x,
      y: points.map((p) => drawn(p[kind] ?? NaN)),
      name: `${what} of ${plain(name)}`,
      meta: kind,
      opacity,
      connectgaps: !isApart,
      mode: points.length > 1 && !isApart ? "lines" : "markers",
      marker: { symbol: "line-ew-open", size: points.length > 30 ? 6 : 14, color },
      line: { color, width, dash },
      ...hovering(points.map((p) => `${what} of ${plain(name)}: ${number(p[kind] ?? NaN)}`)),
    });
  }
  return traces;
}

// A loose bound would flatten the means, so a linear axis stops short of it.
function scaleY(s, chart) {
  const values = (...kinds) =>
    chart.data
      .filter((t) => kinds.includes(t.meta))
      .flatMap((t) => t.y)
      .filter((y) => y !== null);
  const low = Math.min(0, extreme(Math.min, values("mean", "band")));
  const high = extreme(Math.max, values("mean", "band"));
  const top = low + HEADROOM * (Math.max(0, high) - low);
  chart.layout.yaxis.type = s.logY ? "log" : "linear";
  if (!s.logY && top > low && extreme(Math.max, values("bound")) > top) {
    const isInView = extreme(Math.min, values("bound")) < top;
    const end = isInView ? low + (top - low) * 0.6 : Math.max(0, high) + (top - low) * 0.02;
    chart.layout.yaxis.range = [low - (end - low) * 0.02, end];
    // Drop the points that lie too far off for SVG's coordinates.
    for (const trace of chart.data) {
      trace.y = trace.y.map((y) => (y > end + 1e3 * (end - low) ? null : y));
    }
    chart.notes.push("A bound runs off the top.");
    chart.hint = joined(["“log y” shows all of it.", chart.hint], " ");
  }
}
