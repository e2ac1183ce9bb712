// The table of all that the run met: sorting it, and opening a series from it.

const rows = [...document.querySelectorAll("tbody tr")].map((row) => /** @type {HTMLTableRowElement} */ (row));

async function openSeries() {
  const shown = rows.filter((row) => row.dataset.id);
  const row = shown.find((one) => location.hash === `#series-${one.dataset.id}`) ?? shown[0];
  if (!row) return;
  for (const other of rows) other.ariaCurrent = other === row ? "true" : null;
  Object.assign(element("viewer"), { hidden: false, ariaBusy: "true" });
  element("title").textContent = `#${row.dataset.id} ${row.cells[1].textContent}`;
  element("message").textContent = "Loading";
  element("panels").style.visibility = "hidden"; // no picture may stand under another's title
  state.view = null;
  const found = await loadViews(Number(row.dataset.id)).catch(() => null);
  if (!row.ariaCurrent) return;
  if (!found) {
    element("message").textContent = `Its pictures are in the folder ${document.body.dataset.beside}, which must lie beside this page.`;
    return;
  }
  state.views = found.views;
  const total = found.views.length + found.left;
  element("stack").replaceChildren(...found.views.map((_, n) => new Option(`Stack ${n + 1} of ${total}`, String(n))));
  element("stack").hidden = total < 2;
  for (const id of PANELS) cleared(canvasOf(id));
  element("panels").style.visibility = "";
  openView(found.views[0]);
}

const headings = [...document.querySelectorAll("th")];
for (const [column, heading] of headings.entries()) {
  heading.onclick = () => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of headings) other.ariaSort = other !== heading ? null : sign > 0 ? "ascending" : "descending";
    const key = (/** @type {HTMLTableRowElement} */ row) => row.cells[column].dataset.sort ?? row.cells[column].textContent ?? "";
    rows.sort((one, other) => sign * key(one).localeCompare(key(other), "en", { numeric: true }));
    document.querySelector("tbody")?.append(...rows);
  };
}

addEventListener("hashchange", openSeries);
openSeries();
