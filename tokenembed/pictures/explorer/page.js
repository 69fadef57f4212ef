const ANSWERS = 10;
const byId = (id) => document.getElementById(id);

function unpack(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Float32Array(bytes.buffer);
}

const data = JSON.parse(byId("data").textContent);
const vectors = new Vectors(data.tokens, unpack(data.units), data.splitsWords);
const wordMap = new WordMap(byId("map"), data.tokens, unpack(data.points), showNeighbors);

/** Tokens only ever become text nodes, never markup. */
function list(heading, entries) {
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const hadFocus = byId("results").contains(document.activeElement);
  byId("status").textContent = heading;
  byId("results").replaceChildren(...entries.map(({ row, cosine }) => {
    const item = make("li"), button = item.appendChild(make("button", { onclick: () => visit(row) }));
    button.append(
      make("span", { className: "token", textContent: data.tokens[row] }),
      make("span", { className: "cosine", textContent: cosine?.toFixed(3) ?? "" }),
    );
    return item;
  }));
  if (hadFocus) byId("results").querySelector("button")?.focus();
}

function showNeighbors(row) {
  const nearest = vectors.nearest([row], [], ANSWERS), rows = nearest.map((entry) => entry.row);
  list(`Nearest to ${data.tokens[row]}`, nearest);
  wordMap.mark([row], rows);
  return rows;
}

function visit(row) {
  wordMap.fit([row, ...showNeighbors(row)]);
}

function search() {
  const text = byId("search").value.trim(), rows = text ? vectors.search(text, ANSWERS) : [];
  const heading = rows.length ? "Matches" : `No token on this page has “${text}”.`;
  list(text ? heading : "Search, or click a point.", rows.map((row) => ({ row })));
  wordMap.mark([], rows);
  return rows;
}

/** For a - b + c, the arrows run from b to a, and from c to the answer. */
function solve(expression) {
  const { added, subtracted } = vectors.parseSum(expression);
  const answers = vectors.nearest(added, subtracted, ANSWERS), best = answers.slice(0, 1).map(({ row }) => row);
  const arrows = subtracted.slice(0, added.length).map((row, nth) => [row, added[nth]]);
  arrows.push(...added.slice(-1).flatMap((last) => best.map((answer) => [last, answer])));
  list(expression, answers);
  wordMap.mark([...added, ...subtracted], best, arrows);
  wordMap.fit([...added, ...subtracted, ...best]);
}

byId("search").addEventListener("input", search);
byId("search-form").addEventListener("submit", (event) => {
  event.preventDefault();
  search().slice(0, 1).forEach(visit);
});
byId("analogy-form").addEventListener("submit", (event) => {
  event.preventDefault();
  try {
    solve(byId("analogy").value.trim());
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    list(error.message, []);
    wordMap.mark([], []);
  }
});
document.querySelector("aside").addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || event.isComposing) return;  // An input method needs the arrows for itself.
  event.preventDefault();
  const stops = [byId("search"), ...byId("results").querySelectorAll("button")];
  stops[Math.max(stops.indexOf(event.target), 0) + step]?.focus();
});
byId("zoom-in").addEventListener("click", () => wordMap.zoom(1.5));
byId("zoom-out").addEventListener("click", () => wordMap.zoom(1 / 1.5));
byId("zoom-all").addEventListener("click", () => wordMap.fit(wordMap.everyone));
