// The reader's choices live in the address, so that Back, a reload and a copied link all keep them.
// Menus, legends and charts are each set from it, and so cannot disagree.
const choices = () => new URLSearchParams(location.hash.slice(1));
const menus = new Map([...document.querySelectorAll("select")].map((menu) => [menu.name, menu]));
const drawn = new Map();
let drawing = Promise.resolve();

function choose(name, value) {
  const next = choices();
  next.set(name, value);
  history.replaceState(null, "", `${location.href.split("#")[0]}#${next}`);
  update();
}

function hiddenPlaces() {
  return new Set((choices().get("hide") ?? "").split("-").filter(Boolean).map(Number));
}

function toggle(place) {
  const hidden = hiddenPlaces();
  if (!hidden.delete(place)) hidden.add(place);
  choose("hide", [...hidden].join("-"));
}

function legendEntry(place, dashed) {
  const { label, colour, dash } = content.strategies[place];
  const button = document.createElement("button");
  button.innerHTML = '<svg class="swatch" width="26" height="10"><path d="M0,5H26" stroke-width="3"/></svg>';
  button.querySelector("path").setAttribute("stroke", colour);
  if (dashed) button.querySelector("path").setAttribute("stroke-dasharray", dash);
  button.append(label);
  button.dataset.place = place;
  button.onclick = () => toggle(place);
  return button;
}

function showLegend(legend, rows, dashed, hidden) {
  const labels = new Set(rows.map((row) => row.label));
  const places = [...content.strategies.keys()].filter((place) => labels.has(content.strategies[place].label));
  if (legend.dataset.places !== `${places}`) {  // or else a button would lose the keyboard's focus
    legend.dataset.places = places;
    legend.replaceChildren(...places.map((place) => legendEntry(place, dashed)));
  }
  for (const button of legend.children) button.ariaPressed = !hidden.has(Number(button.dataset.place));
}

async function draw(kind, { views, slices, dashed }) {
  const element = document.getElementById(`chart-${kind}`);
  const point = Number(menus.get("point")?.value ?? content.point);
  const [metric, axis] = ["metric", "axis"].map((name) => menus.get(`${kind}.${name}`)?.value ?? "");
  const [hidden, width] = [hiddenPlaces(), element.clientWidth];
  const state = JSON.stringify([point, metric, axis, [...hidden], width]);
  if (!width || drawn.get(kind)?.state === state) return;
  drawn.get(kind)?.chart?.finalize();
  drawn.set(kind, { state });

  const { spec, axes, columns, rows } = views[metric];
  const slice = slices?.of_point[point];
  const here = rows
    .filter((row) => !slices || row[columns.indexOf(slices.field)] === slice)
    .map((row) => Object.fromEntries(columns.map((name, index) => [name, row[index]])));
  const off = new Set([...hidden].map((place) => content.strategies[place]?.label));
  const values = here.filter((row) => !row.label || !off.has(row.label));
  const figure = element.closest("figure");
  if (figure) {
    showLegend(figure.querySelector(".legend"), here, dashed, hidden);
    figure.querySelector(".where").textContent = slices?.names[slice] ? `At ${slices.names[slice]}` : "";
  }
  element.classList.toggle("empty", !values.length);
  if (!values.length) {
    element.textContent = here.length ? "Every strategy of this chart is hidden." : "This point has nothing for this chart.";
    return;
  }
  const whole = {
    height: Math.min(290, Math.round(0.7 * width)),
    ...spec,
    ...axes[axis],
    params: (spec.params ?? []).map((param) => (param.name === "framed" ? { ...param, value: point } : param)),
    data: { values },
    width,
    autosize: { type: "fit-x", contains: "padding" },
    background: null,
    config: { ...content.theme, legend: { ...content.theme.legend, disable: true } },
  };
  drawn.get(kind).chart = await vegaEmbed(element, whole, { renderer: "svg", actions: false });
}

function update() {
  for (const [name, menu] of menus) {
    const wanted = choices().get(name) ?? (name === "point" ? `${content.point}` : null);
    menu.selectedIndex = Math.max([...menu.options].findIndex((option) => option.value === wanted), 0);
  }
  const point = menus.get("point")?.value ?? `${content.point}`;
  for (const text of document.querySelectorAll("[data-point]")) text.hidden = text.dataset.point !== point;
  document.body.classList.remove("drawn");
  const latest = (drawing = drawing.then(async () => {
    const all = Object.entries(content.charts).map((entry) => draw(...entry).catch(console.error));
    await Promise.all(all);
    if (drawing === latest) document.body.classList.add("drawn");
  }));
}

for (const [name, menu] of menus) menu.addEventListener("change", () => choose(name, menu.value));
for (const event of ["pageshow", "hashchange", "resize"]) addEventListener(event, update);
