const ANSWERS = 10;
const byId = (id) => document.getElementById(id);
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

function unpack(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Float32Array(bytes.buffer);
}

const data = JSON.parse(byId("data").textContent);
const vectors = new Vectors(data.tokens, unpack(data.units), data.splitsWords);
const wordMap = new WordMap(byId("map"), data, unpack(data.points), ({ row, group }) => {
  go(group === undefined ? { row, ...(wordMap.isWhole ? {} : { axes: "own" }) } : { group }, false);
});
listen(wordMap);

/** The address holds what is shown, so that Back and reloading work. */
function go(state, moves = true) {
  const address = "#" + new URLSearchParams(state);
  if (address !== (location.hash || "#")) history.pushState(null, "", address);
  render(moves);
}

const currentState = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const absent = (word) => `“${word}” is not here. ${data.limitNote}`.trim();

/** Users' texts only ever become text nodes, never markup. */
function list(heading, entries, text = "") {
  const hadFocus = byId("results").contains(document.activeElement);
  byId("status").textContent = heading;
  byId("text").textContent = text;
  byId("results").replaceChildren(...entries.map(({ row, group, cosine }) => {
    // The second click of a double click would land on the next list.
    const onclick = (event) => event.detail > 1 || go(row === undefined ? { group } : { row });
    const item = make("li"), button = item.appendChild(make("button", { onclick })), swatch = make("span", { className: "swatch" });
    const own = group ?? data.groupOf[row];
    if (own >= 0) swatch.style.background = WordMap.color(own);
    button.append(
      swatch,
      make("span", { className: "token", textContent: data.tokens[row] ?? data.groups[group].name }),
      make("span", { className: "cosine", textContent: cosine?.toFixed(3) ?? "" }),
    );
    return item;
  }));
  if (hadFocus) byId("results").querySelector("button")?.focus();
}

function showWhole() {
  byId("axes").hidden = true;
  byId("caption").textContent = data.caption;
  wordMap.show(wordMap.whole);
  wordMap.mark([], []);
}

/** Arrows are drawn only on a map that keeps directions. */
function showAnswers(asked, found, arrows, hasOwnAxes, moves) {
  const rows = [...new Set([...asked, ...found])], wasWhole = wordMap.isWhole;
  showWhole();
  byId("axes").hidden = false;
  byId("axes").textContent = hasOwnAxes ? "On the map" : "Own axes";
  wordMap.mark(asked, found, hasOwnAxes || data.isLinear ? arrows : []);
  if (hasOwnAxes) {
    const { points, kept } = vectors.ownAxes(rows);
    byId("caption").textContent = `On their own two axes, which keep ${Math.round(100 * kept)}% of their variance`;
    wordMap.show({ points, everyone: rows });
  } else if (moves || !wasWhole) {
    wordMap.fit(rows);
  }
}

function showNeighbors(row, hasOwnAxes, moves) {
  const nearest = vectors.nearest([row], [], ANSWERS), group = data.groups[data.groupOf[row]]?.name;
  const name = data.areTexts ? `row ${data.numbers[row]}${group ? ` (${group})` : ""}` : data.tokens[row];
  list(nearest.length ? `Nearest to ${name}` : `Nothing is near to ${name}: its vector is zero.`, nearest, data.areTexts ? data.tokens[row] : "");
  showAnswers([row], nearest.map((entry) => entry.row), [], hasOwnAxes, moves);
}

/** For a - b + c, the arrows run from b to a, and from c to the answer. */
function solve(expression, hasOwnAxes) {
  const { added, subtracted } = vectors.parseSum(expression, data.example, absent);
  const answers = vectors.nearest(added, subtracted, ANSWERS), best = answers.slice(0, 1).map(({ row }) => row);
  if (!answers.length) throw new RangeError("These words cancel out, so nothing is near to their sum.");
  const arrows = subtracted.slice(0, added.length).map((row, nth) => [row, added[nth]]);
  arrows.push(...added.slice(-1).map((last) => [last, best[0]]));
  list(expression, answers);
  showAnswers([...added, ...subtracted], best, arrows, hasOwnAxes, true);
}

function render(moves = true) {
  const { row, group, sum, axes } = currentState();
  if (Object.hasOwn(data.tokens, row) && row !== "length") return showNeighbors(Number(row), axes === "own", moves);
  if (sum !== undefined) {
    byId("analogy").value = sum;
    try {
      return solve(sum, axes !== "map");
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      list(error.message, []);
      return showWhole();
    }
  }
  showWhole();
  const members = wordMap.everyone.filter((own) => String(data.groupOf[own]) === group);
  if (members.length) list(data.groups[group].name, data.groups[group].typical.map((own) => ({ row: own })));
  else list(data.groups.length ? data.groupsTitle : "Search, or pick a point.", data.groups.map((_, own) => ({ group: own })));
  if (members.length || moves) wordMap.fit(members.length ? members : wordMap.everyone);
}

/** While an input method is composing, the text is not yet what the user means. */
function search(isComposing) {
  const text = byId("search").value.trim(), rows = text ? vectors.search(text, ANSWERS) : [];
  if (!text) render(false);
  if (!text || (isComposing && !rows.length)) return [];
  list(rows.length ? "Matches" : absent(text), rows.map((row) => ({ row })));
  showWhole();
  wordMap.mark([], rows);
  if (!rows.every((row) => wordMap.isInView(row))) wordMap.fit(wordMap.everyone);
  return rows;
}

byId("search").addEventListener("input", (event) => search(event.isComposing));
byId("search").addEventListener("compositionend", () => search(false));
byId("search-form").addEventListener("submit", (event) => {
  event.preventDefault();
  search(false).slice(0, 1).forEach((row) => go({ row }));
});
byId("analogy-form").addEventListener("submit", (event) => {
  event.preventDefault();
  go({ sum: byId("analogy").value.trim() || data.example });
});
document.querySelector("aside").addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || event.isComposing) return;  // An input method needs the arrows for itself.
  event.preventDefault();
  const stops = [byId("search"), ...byId("results").querySelectorAll("button")];
  stops[Math.max(stops.indexOf(event.target), 0) + step]?.focus();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.isComposing) return;
  byId("search").value = byId("analogy").value = "";
  go({}, false);
});
byId("axes").addEventListener("click", () => go({ ...currentState(), axes: wordMap.isWhole ? "own" : "map" }));
byId("zoom-in").addEventListener("click", () => wordMap.zoom(1.5));
byId("zoom-out").addEventListener("click", () => wordMap.zoom(1 / 1.5));
byId("zoom-all").addEventListener("click", () => {
  if (!wordMap.isWhole) go({ ...currentState(), axes: "map" });
  wordMap.fit(wordMap.everyone);
});
addEventListener("popstate", () => render());
render();
