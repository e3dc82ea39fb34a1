const ROWS_AT_FIRST = 30;
const PRINTED_WIDTH = 680;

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

// A long table shows its first rows, and a button that says how many there are. A print has them all.
function fold(table) {
  const count = table.tBodies[0].rows.length;
  if (count <= ROWS_AT_FIRST) return;
  const button = document.createElement("button");
  button.className = "more";
  button.onclick = () => {
    button.textContent = table.classList.toggle("folded")
      ? `These are ${ROWS_AT_FIRST} of ${count.toLocaleString("en")} rows. Show all`
      : `Show the first ${ROWS_AT_FIRST} rows`;
  };
  button.onclick();
  table.parentNode.after(button);
}

// A table opens with its main columns, and a button for the others. A print has them all.
function offerColumns(table) {
  const extra = [...table.querySelectorAll("th.extra")].map((heading) => heading.textContent);
  if (!extra.length) return;
  const button = document.createElement("button");
  button.className = "more columns";
  button.onclick = () => {
    button.textContent = table.classList.toggle("brief") ? `More detail: ${extra.join(", ")}` : "Less detail";
    markWideTables();
  };
  button.onclick();
  table.parentNode.after(button);
}

function markWideTables() {
  for (const box of document.querySelectorAll(".scroll")) {
    box.parentNode.classList.toggle("wide", box.scrollWidth > box.clientWidth + 1);
  }
}

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => sortBy(heading));
  heading.addEventListener("keydown", (event) => event.key === "Enter" && sortBy(heading));
}
for (const table of document.querySelectorAll("table")) {
  table.style.width = "min-content";
  table.style.setProperty("--printed", Math.min(0.8, PRINTED_WIDTH / table.offsetWidth));
  table.style.width = "";
  fold(table);
  offerColumns(table);
}
markWideTables();
addEventListener("resize", markWideTables);
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("#verdict details")) details.open = true;
});
