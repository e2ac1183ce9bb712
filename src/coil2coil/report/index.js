// The table of the run's series: sorting it, and opening a series from it.

const rows = [...document.querySelectorAll("tbody tr")].map((row) => /** @type {HTMLTableRowElement} */ (row));
const rowsWithPictures = () => rows.filter((row) => row.dataset.id);

/** Open the series that the page's address names, or else the first that has pictures. */
async function openSeries() {
  const shown = rowsWithPictures();
  const row = shown.find((one) => location.hash === `#series-${one.dataset.id}`) ?? shown[0];
  if (!row) return;
  for (const other of rows) other.ariaCurrent = other === row ? "true" : null;
  Object.assign(element("viewer"), { hidden: false, ariaBusy: "true" });
  element("title").textContent = `Series ${row.cells[0].textContent}: ${row.cells[1].textContent}`;
  const [facts, notes] = [...row.querySelectorAll("template")].map((template) => template.content.cloneNode(true));
  element("facts").replaceChildren(facts);
  element("notes").replaceChildren(notes);
  element("message").textContent = "Loading";
  element("panels").style.visibility = "hidden"; // no picture or value may stand under another's title
  for (const id of ["position", "values"]) element(id).replaceChildren();
  state.view = null;
  const found = await loadViews(Number(row.dataset.id), row.dataset.script).catch(() => null);
  if (!row.ariaCurrent) return;
  if (!found) {
    element("message").textContent = `Its pictures are in the folder ${document.body.dataset.beside}, which must lie beside this page.`;
    element("viewer").ariaBusy = "false";
    return;
  }
  state.views = found.views;
  element("stack").replaceChildren(...found.views.map((_, n) => new Option(`Stack ${n + 1} of ${found.count}`, String(n))));
  element("stack").hidden = found.count < 2;
  for (const id of PANELS) cleared(canvasOf(id));
  element("panels").style.visibility = "";
  openView(found.views[0]);
}

/**
 * Sort the table by a column, upwards for a sign of 1 and downwards for -1. Empty cells stay last either way.
 * @param {number} column
 * @param {number} sign
 */
function sortRows(column, sign) {
  const key = (/** @type {HTMLTableRowElement} */ row) => row.cells[column].dataset.sort ?? row.cells[column].textContent ?? "";
  const compare = (/** @type {string} */ one, /** @type {string} */ other) => Number(one) - Number(other) || one.localeCompare(other, "en", { numeric: true });
  rows.sort((one, other) => Number(!key(one)) - Number(!key(other)) || sign * compare(key(one), key(other)));
  document.querySelector("tbody")?.append(...rows);
}

const headings = [...document.querySelectorAll("th")];
for (const [column, heading] of headings.entries()) {
  heading.onclick = () => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of headings) other.ariaSort = other !== heading ? null : sign > 0 ? "ascending" : "descending";
    sortRows(column, sign);
  };
}

for (const row of rowsWithPictures()) {
  row.onclick = () => {
    location.hash = `#series-${row.dataset.id}`;
    element("viewer").scrollIntoView({ block: "nearest" });
  };
}
element("to-index").onclick = () => rows.find((row) => row.ariaCurrent)?.scrollIntoView({ block: "center" });
addEventListener("hashchange", openSeries);
openSeries();
