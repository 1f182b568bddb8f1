// Search, sorting, links and printing. A row's charts are drawn when it is first opened.

const CHARTS = { timeline, total, gapMap, typical, windows, shares, kernels, path };
const RANGES = { day: [365, 90, 30], week: [52, 13], hour: [720, 168], curve: [100] };
const ROWS_AT_ONCE = 50;
const PRINTED_IN_FULL = 20;
const all = (parent, selector) => [...parent.querySelectorAll(selector)];
const dataOf = (element) => JSON.parse(element.querySelector(":scope > script").textContent);
const ORDERS = {
  worst: (a, b) => a.rank - b.rank,
  name: (a, b) => NAMES.compare(a.dataset.name, b.dataset.name),
  size: (a, b) => b.dataset.size - a.dataset.size,
  newest: (a, b) => b.dataset.since - a.dataset.since,
};
const NAMES = new Intl.Collator("en", { numeric: true });

function segmentOf(row) {
  return (row.segment ??= new Segment(row.closest("section").monitor, dataOf(row)));
}

function offerRanges(row) {
  const [place, { monitor, whole, end }] = [row.querySelector(".ranges"), segmentOf(row)];
  const shorter = RANGES[monitor.period].filter((periods) => 1.3 * periods < end - whole[0]);
  for (const periods of place.firstChild || !shorter.length ? [] : [0, ...shorter]) {
    add(
      place,
      "button",
      { value: periods, "aria-pressed": !periods },
      periods ? `Last ${periods} ${monitor.period}s` : "All",
    );
  }
}

function draw(row) {
  offerRanges(row);
  for (const figure of all(row, "figure").filter((figure) => !figure.closest("details:not([open])"))) {
    figure.replaceChildren();
    figure.hidden = false;
    CHARTS[figure.dataset.chart](figure, segmentOf(row));
    figure.hidden = !figure.firstChild;
  }
}

function drawAll() {
  for (const figure of all(document, ".overview figure")) {
    figure.replaceChildren();
    fleetMap(figure, figure.closest("section"));
    figure.hidden = !figure.firstChild;
  }
  all(document, ".row[open]").forEach(draw);
}

/** Applies the section's search, filter and order, as its controls now stand. */
function list(section) {
  const order = section.querySelector("select")?.value ?? "worst";
  if (order !== section.order) {
    section.rows.sort((a, b) => ORDERS[order](a, b) || a.rank - b.rank);
    section.querySelector(".rows").append(...section.rows);
    section.order = order;
  }
  const words = (section.querySelector("input")?.value ?? "").toLowerCase().split(/\s+/);
  const state = section.querySelector(".states [aria-pressed=true]")?.value;
  const fits = ({ dataset }) =>
    (!state || dataset.state === state) && words.every((word) => dataset.name.toLowerCase().includes(word));
  let found = 0;
  for (const row of section.rows) {
    row.hidden = !fits(row);
    row.classList.toggle("later", !row.hidden && ++found > section.most && !row.open);
  }
  for (const place of all(section, ".row:not([hidden], .later) .spark:empty"))
    spark(place, segmentOf(place.closest(".row")));
  const [more, shown] = [section.querySelector(".more"), Math.min(found, section.most)];
  more.hidden = shown === found;
  section.querySelector(".found").textContent =
    shown === section.rows.length
      ? ""
      : found
        ? `Showing ${number(shown, 9)} of ${number(found, 9)}.`
        : "No segment matches.";
}

function press(button) {
  for (const other of button.parentNode.children) other.setAttribute("aria-pressed", other === button);
}

function setUp(section) {
  Object.assign(section, { monitor: dataOf(section), rows: all(section, ".row"), most: ROWS_AT_ONCE, order: "worst" });
  section.rows.forEach((row, rank) => (row.rank = rank));
  const daysOld = (Date.now() - section.monitor.checked) / 864e5;
  if (section.monitor.checked && daysOld > section.monitor.freshDays) {
    const words = `These results are ${Math.floor(daysOld)} days old. Nothing since then has been checked for this page.`;
    Object.assign(section.querySelector(".old"), { hidden: false, textContent: words });
  }
  section.oninput = () => {
    section.most = ROWS_AT_ONCE;
    list(section);
  };
  section.onclick = ({ target }) => {
    const button = target.closest("button");
    if (button?.matches(".ranges button")) {
      segmentOf(button.closest(".row")).zoom(+button.value);
      press(button);
      draw(button.closest(".row"));
    } else if (button) {
      if (button.matches(".more")) section.most *= 4;
      else press(button);
      list(section);
    }
  };
  list(section);
}

function follow() {
  const row = document.getElementById(location.hash.slice(1));
  if (!row?.matches(".row")) return;
  row.open = true;
  row.hidden = false;
  row.classList.remove("later");
  draw(row);
  row.scrollIntoView();
  row.querySelector("summary").focus({ preventScroll: true });
}

let openedToPrint = [];
function printing(starts) {
  if (starts && !openedToPrint.length) {
    openedToPrint = all(document, ".row:not([hidden])")
      .slice(0, PRINTED_IN_FULL)
      .filter((row) => !row.open);
  }
  for (const row of openedToPrint) row.open = starts;
  if (!starts) openedToPrint = [];
  // The page is given the paper's width now, since no script runs once the browser has laid it out for print.
  document.body.classList.toggle("printing", starts);
  drawAll();
}

let drawnAt = innerWidth;
all(document, "section.monitor").forEach(setUp);
drawAll();
follow();
document.addEventListener(
  "toggle",
  ({ target }) => target.open && target.closest(".row") && draw(target.closest(".row")),
  true,
);
addEventListener("hashchange", follow);
// A link to the address that the page already has changes no hash.
addEventListener("click", ({ target }) => target.closest("a")?.hash === location.hash && follow());
// On Back, the browser restores the controls after this script has run, and sends no event for that.
addEventListener("pageshow", () => setTimeout(() => (all(document, "section.monitor").forEach(list), follow())));
addEventListener("resize", () => drawnAt !== (drawnAt = innerWidth) && drawAll());
addEventListener("beforeprint", () => printing(true));
addEventListener("afterprint", () => printing(false));
// For a preview. Chromium reports a change to false in the middle of printing, so that must not close the rows.
matchMedia("print").onchange = ({ matches }) => matches && printing(true);
