// Tables that sort, and lists that are drawn a page at a time.

const collator = new Intl.Collator("en", { numeric: true });

/** Content whose column sorts by `value`, and not by its text. */
const ranked = (value, ...children) => Object.assign(el("span", {}, children), { rank: value ?? null });
const amount = (value, unit) => value > 0 && ranked(value, figure(unit(value)));
const tally = (number) => ranked(number, count(number));
const wrapped = (text) => el("span", { class: "text" }, text === "" ? "(empty)" : text);

/** A number, a text, or null for an entry that has neither. */
function rankOf(entry) {
  const parts = nodes([entry]);
  return parts[0]?.rank !== undefined ? parts[0].rank : parts.map((part) => part.textContent ?? part).join("") || null;
}

/** Numbers come first and blanks last, in both directions. */
function inOrder(one, two, direction) {
  const kind = (rank) => (rank === null ? 2 : typeof rank === "number" ? 0 : 1);
  return kind(one) - kind(two) || direction * (kind(one) === 1 ? collator.compare(one, two) : one - two);
}

/**
 * `row` makes an item's entries. A column that is empty in all rows on a page is left out.
 * With a `key`, the address keeps the order and the page.
 */
function table(header, items, { row = (item) => item, perPage = Infinity, noun, key, sorts = true, stacks = header.length > 3 } = {}) {
  const holder = el("div", {}), sortKey = key && `${key}-sort`;
  // The name of a column, after a minus where it descends.
  let order = (key && view.get(sortKey)) || "";
  const sortBy = (name) => {
    order = order === name ? `-${name}` : name;
    if (key) remember({ [sortKey]: order, [`${key}-page`]: null });
    draw();
    holder.querySelector("[aria-sort] button")?.focus();
  };
  const heading = (name) => {
    const state = order === name ? { "aria-sort": "ascending" } : order === `-${name}` ? { "aria-sort": "descending" } : {};
    const canSort = sorts && items.length > 1 && name;
    return el("th", { scope: "col", ...(canSort ? state : {}) }, canSort ? el("button", { click: () => sortBy(name) }, name) : name);
  };
  const drawPage = (page) => {
    const rows = page.map((item) => row(item));
    const isKept = header.map((name, column) => order.replace(/^-/, "") === name || rows.some((each) => nodes([each[column]]).length));
    const kept = (entries) => entries.filter((_, column) => isKept[column]);
    const line = (entries) => el("tr", {}, kept(header.map((name, column) => el("td", { "data-name": inert(name) }, entries[column]))));
    const whole = el("table", {}, el("thead", {}, el("tr", {}, kept(header.map(heading)))), el("tbody", {}, rows.map(line)));
    return el("div", { class: stacks ? "scroll stacks" : "scroll", tabindex: 0 }, whole);
  };
  const draw = () => {
    const column = order ? header.findIndex((name) => order === name || order === `-${name}`) : -1;
    const direction = order === header[column] ? 1 : -1;
    const sorted = column < 0 ? items : items
      .map((item) => [rankOf(row(item)[column]), item])
      .sort(([one], [two]) => inOrder(one, two, direction))
      .map(([, item]) => item);
    show(holder, noun ? paged(sorted, perPage, noun, drawPage, key && `${key}-page`) : drawPage(sorted));
  };
  draw();
  return holder;
}

/** Draws only one page of `items` at a time. With a `key`, the address keeps its number. */
function paged(items, perPage, noun, draw, key) {
  const body = el("div", {}), status = el("span", { class: "soft", role: "status" });
  const last = Math.max(Math.ceil(items.length / perPage), 1);
  let page = Math.min(Math.max((key && parseInt(view.get(key))) || 1, 1), last);
  const drawPage = () => {
    const start = (page - 1) * perPage, end = Math.min(start + perPage, items.length);
    show(body, items.length > 0 && draw(items.slice(start, end)));
    show(status, last > 1 && `${count(start + 1)}–${count(end)} of `, counted(items.length, noun));
    [previous.disabled, next.disabled] = [page === 1, page === last];
  };
  const turn = (pages) => {
    page += pages;
    if (key) remember({ [key]: page > 1 && page });
    drawPage();
    // The reader goes on at the first of the new items, with the keyboard too.
    body.tabIndex = -1;
    body.focus({ preventScroll: true });
    if (body.getBoundingClientRect().top < (body.closest("dialog")?.getBoundingClientRect().top ?? 0)) body.scrollIntoView();
  };
  const previous = el("button", { click: () => turn(-1) }, "Previous"), next = el("button", { click: () => turn(1) }, "Next");
  drawPage();
  return [body, el("div", { class: "controls" }, last > 1 && [previous, next], status)];
}
