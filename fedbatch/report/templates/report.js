async function draw(kind, spec) {
  const element = document.getElementById(`chart-${kind}`);
  const { view } = await vegaEmbed(element, spec, { renderer: "svg", actions: false });
  if (element.closest(".of-a-point")) {
    document.querySelector("#chooser select")?.addEventListener("change", (event) => {
      view.signal("point", Number(event.target.value)).runAsync();
    });
  }
}

function sortBy(heading) {
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.children) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? "ascending" : "descending";

  const key = (row) => {
    const cell = row.cells[heading.cellIndex];
    if (!("value" in cell.dataset)) return cell.textContent;
    return Number(cell.dataset.value.replace(/inf|nan/, "Infinity"));
  };
  const body = heading.closest("table").tBodies[0];
  body.append(...[...body.rows].sort((a, b) => direction * ((key(a) > key(b)) - (key(a) < key(b)))));
}

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => sortBy(heading));
  heading.addEventListener("keydown", (event) => event.key === "Enter" && sortBy(heading));
}
Promise.all(Object.entries(specs).map((entry) => draw(...entry))).then(() =>
  document.body.classList.add("drawn")
);
