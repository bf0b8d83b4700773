// What the reader chose, kept in the address's fragment. A value from there is only ever compared, or shown as text.

const DIALOG_KEYS = ["cell", "beside", "slice"];
const addressed = () => new URLSearchParams(location.hash.slice(1));
let view = addressed();

/** The entry of `list` whose place the address gives, if it gives one. */
const chosenFrom = (list, key) => (/^\d+$/.test(view.get(key) ?? "") ? list[+view.get(key)] : undefined);
const behindDialog = () => JSON.stringify([...view].filter(([key]) => !DIALOG_KEYS.includes(key)));

/** An empty value takes its key out. Only `pushState` adds a step for Back. */
function remember(changes, how = "replaceState") {
  for (const [key, value] of Object.entries(changes)) {
    if (value || value === 0) view.set(key, value);
    else view.delete(key);
  }
  try {
    history[how](null, "", `#${view}`);
  } catch {
    // A sandboxed frame may not change its address. The page works without it.
  }
}

/** Opens the dialog that `changes` name, or with none closes it. */
function go(changes) {
  remember({ ...Object.fromEntries(DIALOG_KEYS.map((key) => [key, null])), ...changes }, "pushState");
  showDialog();
}

/** A click that asks for another tab or window is left to the browser. */
function follow(event, changes) {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(changes);
}

const link = (changes, ...text) => el("a", { href: `#${new URLSearchParams(changes)}`, click: (event) => follow(event, changes) }, text);
const opener = (cell, text = label(cell)) => link({ cell: cell.number }, text);

/** A choice that the address keeps under `key`, as one of `values`. Its `selectedIndex` is a place in `options`. */
function choice(name, key, options, changed, values = options.map((text, place) => (place ? text : ""))) {
  const change = () => {
    remember({ [key]: values[select.selectedIndex] });
    changed();
  };
  const select = el("select", { change, "aria-label": name }, options.map((text) => el("option", {}, text)));
  select.selectedIndex = Math.max(values.map(String).indexOf(view.get(key)), 0);
  return [el("label", {}, name, select), select];
}
