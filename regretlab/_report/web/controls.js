// Builds the page's controls and draws its charts. All state is in the URL's fragment (`address`):
// every control changes it, and `render` then draws the scene that it describes.

const CHARTS = {
  predictions: predictionsChart,
  map: mapChart,
  curves: curvesChart,
  vector: vectorChart,
};
const charts = {}; // those on screen, by the id of their panel

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children); // as text, never as HTML
  return element;
}

// Set each [name, value] in the address and redraw. A value of null restores the default.
function change(...pairs) {
  for (const [name, value] of pairs) {
    value === null ? address.delete(name) : address.set(name, value);
  }
  render();
  clearTimeout(change.later); // browsers limit how often an address may change
  const { href } = location; // the update is dropped if the reader navigates meanwhile
  change.later = setTimeout(
    () =>
      location.href === href && history.replaceState(null, "", `${href.split("#")[0]}#${address}`),
    30,
  );
}

function toggle(name, id) {
  const others = address.getAll(name).filter((other) => other !== id);
  const isOn = others.length < address.getAll(name).length;
  address.delete(name);
  for (const value of isOn ? others : [...others, id]) address.append(name, value);
  change();
}

// Show controls, each {id, build, update}. Unchanged ones stay, so a drag or the focus survives.
function place(container, controls) {
  const wanted = controls.filter(Boolean);
  const ids = JSON.stringify(wanted.map((control) => control.id));
  if (container.ids !== ids) container.replaceChildren(...wanted.map((control) => control.build()));
  container.ids = ids;
  wanted.forEach((control, i) => control.update(container.children[i]));
}

function menu(label, name, options, value, pick = (picked) => change([name, picked])) {
  return (
    options.length > 1 && {
      id: [label, name, options],
      build: () =>
        make(
          "label",
          {},
          label,
          make(
            "select",
            { name, ariaLabel: label },
            ...options.map(([value, text]) => make("option", { value }, text)),
          ),
        ),
      update: (element) =>
        Object.assign($("select", element), {
          value,
          onchange: (event) => pick(event.target.value),
        }),
    }
  );
}

function slider(label, name, count, index, text, valueAt) {
  return (
    count > 1 && {
      id: [label, name],
      build: () =>
        make(
          "label",
          {},
          label,
          make("input", { type: "range", name, ariaLabel: label }),
          make("output", { ariaHidden: "true" }),
        ),
      update(element) {
        $("output", element).value = text;
        const oninput = (event) => change([name, valueAt(event.target.valueAsNumber)]);
        Object.assign($("input", element), {
          max: count - 1,
          value: index,
          ariaValueText: text,
          oninput,
        });
      },
    }
  );
}

function tick(label, name, checked, onchange, look) {
  const swatch = () =>
    look === undefined
      ? []
      : [make("span", { className: "swatch", style: `color: ${colourOf(look)}` })];
  return {
    id: [label, name, look],
    build: () => make("label", {}, make("input", { type: "checkbox", name }), ...swatch(), label),
    update: (element) => Object.assign($("input", element), { checked, onchange }),
  };
}

const flag = (label, name, isOn) => tick(label, name, isOn, () => change([name, isOn ? "0" : "1"]));
const keyEntry = (label, { id, isHidden, look }) =>
  tick(label, `hide ${id}`, !isHidden, () => toggle("hide", id), look);
const button = (label, name, onclick) => ({
  id: name,
  build: () => make("button", { name }),
  update: (element) => Object.assign(element, { textContent: label, onclick }),
});

function placeChoices(s) {
  place($("#choices"), [
    menu(
      "Regime",
      "regime",
      view.regimes.map(({ name }) => [name, name]),
      s.regime.name,
    ),
    menu(
      "Forecaster",
      "forecaster",
      s.leaves.map(({ label }) => [label, label]),
      s.focus.label,
    ),
    menu(
      "Metric",
      "metric",
      s.metrics.map(({ variable, name }) => [variable, name]),
      s.metric?.variable,
    ),
    !s.focus.dated && flag("log x", "logx", s.logX),
    flag("log y", "logy", s.logY),
    Object.values(charts).some((chart) => chart?.hasTheory) &&
      flag(s.metric.variable === "excess_risk" ? "theory" : "bounds", "bounds", s.bounds),
  ]);
}

function placeSliders(s) {
  const { focus, at, times } = s;
  const chosen = focus.axes.filter((axis) => axis.chosen && axis.texts.length > 1);
  const parameters = view.rows
    ? runMenus(s)
    : [...chosen, ...focus.axes.filter((axis) => !axis.chosen)].map((axis) => {
        const name = cellKey(focus, axis);
        const index = at[axis.dim];
        if (!axis.ordered) {
          return menu(
            axis.name,
            name,
            axis.texts.map((text) => [text, text]),
            axis.texts[index],
          );
        }
        return slider(
          axis.name,
          name,
          axis.texts.length,
          index,
          valueText(axis, index),
          (i) => axis.texts[i],
        );
      });
  const last = times.length - 1;
  const [from, to] = windowOf(s, times);
  place($("#sliders"), [
    ...parameters,
    chosen.length &&
      button("Best cell", "best", () =>
        change(...chosen.map((axis) => [cellKey(focus, axis), null])),
      ),
    last > 1 &&
      slider("From", "from", times.length, from, xText(focus, times[from]), (i) =>
        i && to ? times[Math.min(i, to - 1)] : null,
      ),
    last > 1 &&
      slider("To", "to", times.length, to, xText(focus, times[to]), (i) =>
        i < last ? times[Math.max(i, from + 1)] : null,
      ),
  ]);
}

// Fill in the legend of the curves, with their final values.
function placeKey(s) {
  $("#key").hidden = !s.metric;
  const canPin =
    !view.rows?.isPooled &&
    (view.regimes.length > 1 ||
      s.leaves.some((leaf) => leaf.axes.some((axis) => axis.texts.length > 1)));
  const variable = s.metric?.variable;
  const headings = [...$("#key thead tr").cells].map((heading) => heading.textContent);
  const rows = s.lines.map((line) => {
    const { leaf, at } = line;
    const pin = line.isPin ? line.id : pinOf(leaf, at);
    const end = s.byHorizon
      ? checkpointsOf(leaf, variable, at)[at.rounds]
      : lastPointOf(leaf, variable, at);
    const cells = headings.map((_, i) => make("td", { className: i > 1 ? "number" : "" }));
    cells.forEach((cell, i) => (cell.dataset.heading = headings[i]));
    place(cells[0], [keyEntry(lineLabel(s, line), line)]);
    cells[1].textContent = lineCell(line);
    cells[2].append(end ? withInterval(end) : "missing");
    cells[3].append(isNaN(end?.bound) ? "none" : number(end.bound));
    if (isNaN(end?.bound)) cells[3].title = reasonOf(leaf, variable, at);
    [cells[2].dataset.key, cells[3].dataset.key] = [end?.mean, end?.bound];
    const action = line.isPin ? "Unpin" : address.getAll("pin").includes(pin) ? "Pinned" : "Pin";
    place(cells[4], [canPin && end && button(action, `pin ${line.id}`, () => toggle("pin", pin))]);
    return make("tr", {}, ...cells);
  });
  $("#key tbody").replaceChildren(...rows);
  sortRows($("#key"));
}

// Convert a dragged time axis to address entries. Plotly leaves out a date's trailing zeros.
function draggedZoom({ type, range: ends }) {
  const date = (text) =>
    Date.parse(`${(text + "0000-01-01 00:00".slice(text.length)).replace(" ", "T")}Z`);
  const [from, to] = ends.map((end) =>
    type === "date" ? date(end) : type === "log" ? 10 ** end : end,
  );
  return [
    ["from", Math.floor(from)],
    ["to", Math.ceil(to)],
  ];
}

function listenTo(id, plot) {
  if (id === "map") {
    return plot.on("plotly_click", ({ points }) => change(...charts.map.pick(points[0])));
  }
  plot.on("plotly_doubleclick", () => change(["from", null], ["to", null]));
  plot.on(
    "plotly_relayout",
    (moved) =>
      Object.keys(moved).some((key) => key.startsWith("xaxis.range")) &&
      change(...draggedZoom(plot.layout.xaxis)),
  );
}

function draw(id, s) {
  const panel = $(`#${id}`);
  const plot = $(".chart", panel);
  const chart = charts[id];
  $("h3", panel).textContent = plot.ariaLabel = headingOf(chart);
  $("p", panel).textContent = joined([...chart.notes, chart.hint], " ");
  const sides = (chart.offered ?? []).map(({ dim, name }) => [dim, name]);
  place($(".controls", panel), [
    menu("Across", "x", sides, chart.x?.dim),
    id === "map" &&
      menu(
        "Up",
        "y",
        [...sides.filter(([dim]) => dim !== chart.x.dim), ["", s.metric.name]],
        chart.y?.dim ?? "",
      ),
    id === "vector" &&
      menu(
        "Show",
        "vector",
        s.vectors.map(({ variable, name }) => [variable, name]),
        s.vector.variable,
      ),
    ...(chart.key ?? []).map((item) => keyEntry(item.name, item)),
  ]);
  for (const element of [plot, ...panel.querySelectorAll(".top button")]) {
    element.hidden = !chart.rows.length;
  }
  if (plot.hidden) return;
  const isNew = !plot.on;
  const layout = layoutOf(chart, plot.clientWidth, id === "vector" ? 260 : 340);
  Plotly.react(plot, chart.data, layout, {
    displayModeBar: false,
    showTips: false,
    doubleClick: false,
  });
  if (isNew) listenTo(id, plot);
}

function render() {
  const s = scene();
  const focused = document.activeElement?.name;
  for (const [id, build] of Object.entries(CHARTS)) $(`#${id}`).hidden = !(charts[id] = build(s));
  placeChoices(s);
  placeSliders(s);
  placeKey(s);
  const shown = Object.keys(CHARTS).filter((id) => charts[id]);
  for (const id of shown) draw(id, s);
  $("#code").textContent = programOf(shown.map((id) => charts[id]));
  if (focused && document.activeElement === document.body) {
    document.getElementsByName(focused)[0]?.focus();
  }
}

// Sort a table by its marked heading. Cells with no number go last in either direction.
function sortRows(table) {
  const heading = $("th[aria-sort]", table);
  const body = table.tBodies[0];
  if (!heading) return;
  const sign = heading.ariaSort === "ascending" ? 1 : -1;
  body.append(
    ...[...body.rows].sort((...rows) => {
      const [a, b] = rows.map((row) => row.cells[heading.cellIndex]);
      const [x, y] = [Number(a.dataset.key), Number(b.dataset.key)];
      if (!("key" in a.dataset)) {
        return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
      }
      return isNaN(x) - isNaN(y) || sign * ((x > y) - (x < y));
    }),
  );
}

for (const heading of document.querySelectorAll("thead th")) {
  heading.replaceChildren(make("button", {}, heading.textContent));
  heading.onclick = () => {
    const order = heading.ariaSort === "ascending" ? "descending" : "ascending";
    for (const other of heading.parentNode.cells) other.ariaSort = other === heading ? order : null;
    sortRows(heading.closest("table"));
  };
}
for (const id of Object.keys(CHARTS)) {
  $(`#${id} .svg`).onclick = () => saveSvg(charts[id]);
  $(`#${id} .csv`).onclick = () => saveCsv(charts[id]);
}
for (const link of document.querySelectorAll("nav a")) {
  // Following the link would replace the fragment, and so reset the view.
  link.onclick = (event) => {
    event.preventDefault();
    Object.assign($(link.hash), { open: true, tabIndex: -1 }).focus({ preventScroll: true });
    $(link.hash).scrollIntoView();
  };
}
$("#figures")?.removeAttribute("open");
$("#explorer").hidden = false;
render();

let width = $("#explorer").clientWidth;
addEventListener("resize", () => width !== (width = $("#explorer").clientWidth) && render());
addEventListener("hashchange", () => {
  address = new URLSearchParams(location.hash.slice(1));
  render();
});
for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    document.body.classList.toggle("printing", event === "beforeprint");
    render();
  });
}
