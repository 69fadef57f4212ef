const MOST_LABEL_TRIES = 700, PIXELS_PER_LABEL = 7000, PICK_PIXELS = 14, MARK_PIXELS = 16;

/** The canvas: every token as a point, with as many labels as fit, the frequent ones first. */
class WordMap {
  constructor(canvas, data, points, onPick) {
    Object.assign(this, { canvas, tokens: data.tokens, groupOf: data.groupOf, groups: data.groups, onPick });
    this.labelShare = data.areTexts ? 0.25 : 1;
    this.whole = { points, everyone: data.tokens.map((_, row) => row) };
    this.marks = { asked: [], found: [], arrows: [] };
    [this.labels, this.moved] = [[], new Map()];
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    this.show(this.whole);
    new ResizeObserver(() => this.resize()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
  }

  static color(group) {
    const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
    return `hsl(${(210 + group * 137.5) % 360} ${group % 2 ? 55 : 70}% ${isDark ? 58 : 52}%)`;
  }

  /** The whole map, or a few rows at other points. */
  show({ points, everyone }) {
    if (points === this.points) return;
    Object.assign(this, { points, everyone, isWhole: points === this.whole.points });
    this.fit(everyone);
    this.wholeScale = this.view.scale;
  }

  /** Highlights the rows that were asked and found, and draws arrows between pairs of rows. */
  mark(asked, found, arrows = []) {
    this.marks = { asked, found, arrows };
    this.redraw();
  }

  aim(isAiming) {
    this.isAiming = isAiming;
    this.redraw();
  }

  fit(rows) {
    const [[left, right], [low, high]] = [0, 1].map((axis) => {
      const values = rows.map((row) => this.points[2 * row + axis]);
      return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
    });
    const scale = (rows === this.whole.everyone ? 0.92 : 0.65) * Math.min(this.width / (right - left), this.height / (high - low));
    const most = rows === this.everyone ? Infinity : 30 * this.wholeScale;
    const usable = Number.isFinite(scale) && scale > 0 ? Math.min(scale, most) : this.wholeScale ?? 1;
    this.view = { x: (left + right) / 2, y: (low + high) / 2, scale: usable };
    this.redraw();
  }

  /** What was in the middle of the view stays in it, as when a phone is turned. */
  resize() {
    const { clientWidth, clientHeight } = this.canvas;
    if (!clientWidth || !clientHeight) return;
    const factor = Math.min(clientWidth, clientHeight) / Math.min(this.width, this.height);
    [this.width, this.height] = [clientWidth, clientHeight];
    if (Number.isFinite(factor)) [this.view.scale, this.wholeScale] = [this.view.scale * factor, this.wholeScale * factor];
    this.redraw();
  }

  pan(right, down) {
    this.view.x += right / this.view.scale;
    this.view.y -= down / this.view.scale;
    this.redraw();
  }

  /** The place that is `right` and `down` of the middle stays where it is. */
  zoom(factor, right = 0, down = 0) {
    this.pan(right, down);
    this.view.scale = Math.min(Math.max(this.view.scale * factor, this.wholeScale / 4), this.wholeScale * 1e4);
    this.pan(-right, -down);
  }

  x(row) { return this.moved.get(row)?.x ?? (this.points[2 * row] - this.view.x) * this.view.scale + this.width / 2; }
  y(row) { return this.moved.get(row)?.y ?? (this.view.y - this.points[2 * row + 1]) * this.view.scale + this.height / 2; }
  isInView(row) { return this.x(row) >= 0 && this.x(row) <= this.width && this.y(row) >= 0 && this.y(row) <= this.height; }
  get marked() { return [...new Set([...this.marks.asked, ...this.marks.found])]; }

  nearestOf(rows, x, y, reach) {
    let best;
    for (const row of rows) {
      const distance = Math.hypot(this.x(row) - x, this.y(row) - y);
      if (distance < reach) [best, reach] = [row, distance];
    }
    return best;
  }

  /** The row that Enter would pick. */
  aimed() {
    const middle = [this.width / 2, this.height / 2];
    return this.nearestOf(this.marked, ...middle, PICK_PIXELS) ?? this.nearestOf(this.everyone, ...middle, Infinity);
  }

  /** A highlighted dot wins over a label, and a label over the dots under it. */
  pick(x, y) {
    const label = this.labels.find((l) => x >= l.left && x <= l.right && y >= l.top && y <= l.bottom);
    const marked = this.nearestOf(this.marked, x, y, label ? MARK_PIXELS / 2 : PICK_PIXELS);
    if (marked === undefined && label) return this.onPick(label);
    const row = marked ?? this.nearestOf(this.everyone, x, y, PICK_PIXELS);
    if (row !== undefined) this.onPick({ row });
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = undefined;
      this.draw();
    });
  }

  /** The boxes of what lies over the canvas. */
  overlays() {
    const origin = this.canvas.getBoundingClientRect();
    return [...this.canvas.parentElement.querySelectorAll(".overlay")].map((element) => {
      const { left, right, top, bottom } = element.getBoundingClientRect();
      return { left: left - origin.left, right: right - origin.left, top: top - origin.top, bottom: bottom - origin.top };
    });
  }

  /** Highlighted dots step aside, along a spiral, until a finger can reach each of them. */
  separateMarks(overlays) {
    this.moved = new Map();
    const isFree = ({ x, y }) => x >= 0 && x <= this.width && y >= 0 && y <= this.height
      && [...this.moved.values()].every((other) => Math.hypot(other.x - x, other.y - y) >= MARK_PIXELS)
      && overlays.every((box) => x < box.left - 12 || x > box.right + 12 || y < box.top - 12 || y > box.bottom + 12);
    for (const row of this.marked.filter((own) => this.isInView(own))) {
      const spiral = Array.from({ length: 400 }, (_, i) => (
        { x: this.x(row) + 4 * Math.sqrt(i) * Math.cos(2.4 * i), y: this.y(row) + 4 * Math.sqrt(i) * Math.sin(2.4 * i) }));
      this.moved.set(row, spiral.find(isFree) ?? spiral[0]);
    }
  }

  draw() {
    const { canvas, marks } = this, pen = canvas.getContext("2d"), style = getComputedStyle(canvas);
    const color = (name) => style.getPropertyValue(`--${name}`), overlays = this.overlays();
    [canvas.width, canvas.height] = [this.width * devicePixelRatio, this.height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.separateMarks(overlays);
    const visible = this.everyone.filter((row) => this.isInView(row)), marked = [...this.moved.keys()];
    const room = this.width * this.height / visible.length, size = room < 40 ? 1.5 : room < 400 ? 2.5 : 4;
    const colors = this.groups.map((_, group) => WordMap.color(group));
    pen.globalAlpha = marked.length ? 0.4 : 0.75;
    for (const row of visible) {
      pen.fillStyle = colors[this.groupOf[row]] ?? color("dot");
      pen.fillRect(this.x(row) - size / 2, this.y(row) - size / 2, size, size);
    }
    Object.assign(pen, { globalAlpha: 1, strokeStyle: color("asked"), lineWidth: 2 });
    for (const [from, to] of marks.arrows) this.drawArrow(pen, from, to);
    const kindOf = (row) => (marks.asked.includes(row) ? "asked" : "found");
    pen.strokeStyle = color("paper");
    for (const row of marked) {
      pen.fillStyle = color(kindOf(row));
      this.traceCircle(pen, row, 5);
      pen.stroke();
      pen.fill();
    }

    const around = (row) => ({ left: this.x(row) - 6, right: this.x(row) + 6, top: this.y(row) - 6, bottom: this.y(row) + 6 });
    const labels = new Labels(pen, this.width, this.height, [...overlays, ...marked.map(around)]);
    const write = (font, name) => Object.assign(pen, {
      font: `${font} system-ui, sans-serif`, fillStyle: color(name), strokeStyle: color("paper"),
      textBaseline: "middle", lineWidth: 4, lineJoin: "round",
    });
    const aimed = this.isAiming ? [this.aimed()] : [], named = new Set([...aimed, ...marked]);
    for (const row of aimed) this.drawAim(pen, row, color("ink"));
    for (const row of named) {
      write("bold 14px", marked.includes(row) ? kindOf(row) : "ink");
      labels.insist(Labels.short(this.tokens[row]), this.x(row), this.y(row), { row });
    }
    // From afar, the groups' names say more than single words would.
    const isFar = this.isWhole && visible.length > 2000 && this.view.scale < 2 * this.wholeScale;
    write("600 12px", "ink");
    this.groups.forEach(({ name, middle }, group) => {
      if (isFar) labels.tryCentred(Labels.short(name), this.x(middle), this.y(middle), { group });
    });
    write("12px", "ink");
    const most = named.size + this.labelShare * this.width * this.height / PIXELS_PER_LABEL;
    for (const row of isFar && this.groups.length ? [] : visible.slice(0, MOST_LABEL_TRIES)) {
      if (labels.placed.length < most && !named.has(row)) labels.tryBeside(Labels.short(this.tokens[row]), this.x(row), this.y(row), { row });
    }
    this.labels = labels.placed;
  }

  traceCircle(pen, row, radius) {
    pen.beginPath();
    pen.arc(this.x(row), this.y(row), radius, 0, 2 * Math.PI);
  }

  drawAim(pen, row, ink) {
    Object.assign(pen, { strokeStyle: ink, lineWidth: 1.5 });
    this.traceCircle(pen, row, 8);
    for (const [right, down] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
      pen.moveTo(this.width / 2 + 12 * right, this.height / 2 + 12 * down);
      pen.lineTo(this.width / 2 + 24 * right, this.height / 2 + 24 * down);
    }
    pen.stroke();
  }

  drawArrow(pen, from, to) {
    const angle = Math.atan2(this.y(to) - this.y(from), this.x(to) - this.x(from));
    const x = this.x(to) - 7 * Math.cos(angle), y = this.y(to) - 7 * Math.sin(angle);
    pen.beginPath();
    pen.moveTo(this.x(from), this.y(from));
    pen.lineTo(x, y);
    for (const turn of [-0.4, 0.4]) {
      pen.moveTo(x, y);
      pen.lineTo(x - 14 * Math.cos(angle + turn), y - 14 * Math.sin(angle + turn));
    }
    pen.stroke();
  }
}
