const LABEL_HEIGHT = 17, MOST_LABELS = 140, MOST_LABEL_TRIES = 700, PICK_PIXELS = 14, KEY_PIXELS = 60;

/** The canvas: every token as a point, with as many labels as fit, the frequent ones first. */
class WordMap {
  constructor(canvas, tokens, points, onPick) {
    Object.assign(this, { canvas, tokens, points, onPick });
    this.everyone = tokens.map((_, row) => row);
    this.marks = { asked: [], found: [], arrows: [] };
    this.labels = [];
    this.fit(this.everyone);
    this.wholeScale = this.view.scale;
    this.side = Math.min(canvas.clientWidth, canvas.clientHeight);
    this.listen();
    new ResizeObserver(() => this.resize()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
  }

  /** Colours the rows that were asked and found, and draws arrows between pairs of rows. */
  mark(asked, found, arrows = []) {
    this.marks = { asked, found, arrows };
    this.redraw();
  }

  fit(rows) {
    const [[left, right], [low, high]] = [0, 1].map((axis) => {
      const values = rows.map((row) => this.points[2 * row + axis]);
      return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
    });
    const { clientWidth, clientHeight } = this.canvas;
    const scale = (rows === this.everyone ? 0.88 : 0.65)
      * Math.min(clientWidth / (right - left), clientHeight / (high - low));
    const usable = Number.isFinite(scale) && scale > 0 ? scale : this.wholeScale ?? 1;
    this.view = { x: (left + right) / 2, y: (low + high) / 2, scale: usable };
    this.redraw();
  }

  /** What was in the middle of the view stays in it, as when a phone is turned. */
  resize() {
    const side = Math.min(this.canvas.clientWidth, this.canvas.clientHeight);
    if (side && this.side) {
      this.view.scale *= side / this.side;
      this.wholeScale *= side / this.side;
    }
    this.side = side || this.side;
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
    const scale = this.view.scale * factor;
    this.view.scale = Math.min(Math.max(scale, this.wholeScale / 4), this.wholeScale * 1e4);
    this.pan(-right, -down);
  }

  x(row) { return (this.points[2 * row] - this.view.x) * this.view.scale + this.width / 2; }
  y(row) { return (this.view.y - this.points[2 * row + 1]) * this.view.scale + this.height / 2; }

  pick(x, y, reach) {
    const label = this.labels.find((l) => x >= l.left && x <= l.right && Math.abs(y - l.y) < LABEL_HEIGHT / 2);
    if (label) return this.onPick(label.row);
    const distance = (row) => Math.hypot(this.x(row) - x, this.y(row) - y);
    const nearest = this.everyone.reduce((best, row) => (distance(row) < distance(best) ? row : best));
    if (distance(nearest) <= reach) this.onPick(nearest);
  }

  listen() {
    const { canvas } = this;
    let last = null, travel = 0;
    canvas.addEventListener("pointerdown", (event) => {
      if (!event.isPrimary) return;
      canvas.setPointerCapture(event.pointerId);
      [last, travel] = [event, 0];
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!last || !event.isPrimary) return;
      const right = last.clientX - event.clientX, down = last.clientY - event.clientY;
      [last, travel] = [event, travel + Math.hypot(right, down)];
      this.pan(right, down);
    });
    canvas.addEventListener("pointerup", (event) => {
      if (last && travel < 5) this.pick(event.offsetX, event.offsetY, PICK_PIXELS);
    });
    canvas.addEventListener("lostpointercapture", () => { last = null; });
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      this.zoom(Math.exp(-pixels / 400), event.offsetX - this.width / 2, event.offsetY - this.height / 2);
    }, { passive: false });
    const keys = {
      ArrowLeft: () => this.pan(-KEY_PIXELS, 0), ArrowRight: () => this.pan(KEY_PIXELS, 0),
      ArrowUp: () => this.pan(0, -KEY_PIXELS), ArrowDown: () => this.pan(0, KEY_PIXELS),
      "+": () => this.zoom(1.5), "=": () => this.zoom(1.5), "-": () => this.zoom(1 / 1.5),
      0: () => this.fit(this.everyone),
      Enter: () => this.pick(this.width / 2, this.height / 2, Infinity),
    };
    canvas.addEventListener("keydown", (event) => {
      if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      keys[event.key]();
    });
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = undefined;
      this.draw();
    });
  }

  draw() {
    const { canvas, marks } = this, pen = canvas.getContext("2d"), style = getComputedStyle(canvas);
    const color = (name) => style.getPropertyValue(`--${name}`);
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    [canvas.width, canvas.height] = [this.width * devicePixelRatio, this.height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    const isInView = (row) => this.x(row) >= 0 && this.x(row) <= this.width && this.y(row) >= 0 && this.y(row) <= this.height;
    const visible = this.everyone.filter(isInView);
    const drawDots = (rows, name, size) => {
      pen.fillStyle = color(name);
      for (const row of rows) pen.fillRect(Math.round(this.x(row) - size / 2), Math.round(this.y(row) - size / 2), size, size);
    };
    drawDots(visible, "dot", visible.length > 3000 ? 2 : 3);
    pen.strokeStyle = color("asked");
    for (const [from, to] of marks.arrows) this.drawArrow(pen, from, to);
    drawDots(marks.found, "found", 6);
    drawDots(marks.asked, "asked", 8);

    this.labels = [];
    Object.assign(pen, { textBaseline: "middle", strokeStyle: color("paper"), lineWidth: 3, lineJoin: "round" });
    for (const [rows, name, font] of [
      [marks.asked, "asked", "bold 15px"], [marks.found, "found", "bold 14px"],
      [visible.slice(0, MOST_LABEL_TRIES), marks.asked.length ? "faint" : "ink", "12px"],
    ]) {
      Object.assign(pen, { fillStyle: color(name), font: `${font} system-ui, sans-serif` });
      for (const row of rows.filter(isInView)) this.drawLabel(pen, row, name === "asked" || name === "found");
    }
  }

  drawArrow(pen, from, to) {
    const x = this.x(to), y = this.y(to), angle = Math.atan2(y - this.y(from), x - this.x(from));
    pen.lineWidth = 2;
    pen.beginPath();
    pen.moveTo(this.x(from), this.y(from));
    pen.lineTo(x, y);
    for (const turn of [-0.4, 0.4]) {
      pen.moveTo(x, y);
      pen.lineTo(x - 16 * Math.cos(angle + turn), y - 16 * Math.sin(angle + turn));
    }
    pen.stroke();
  }

  /** A marked token tries each side of its point. A label that finds no room is left out. */
  drawLabel(pen, row, isMarked) {
    if (this.labels.length >= MOST_LABELS || this.labels.some((label) => label.row === row)) return;
    const text = this.tokens[row].slice(0, 40), width = pen.measureText(text).width;
    const sides = [[6, 0], [-6 - width, 0], [-width / 2, -LABEL_HEIGHT], [-width / 2, LABEL_HEIGHT]];
    const hasHeadAtRight = this.marks.arrows.some(([from, to]) => to === row && this.x(from) > this.x(to));
    if (hasHeadAtRight) sides.push(sides.shift());
    for (const [right, down] of isMarked ? sides : sides.slice(0, 1)) {
      const left = this.x(row) + right, label = { row, left, right: left + width + 4, y: this.y(row) + down };
      const covers = (other) => other.left < label.right && label.left < other.right && Math.abs(other.y - label.y) < LABEL_HEIGHT;
      if (this.labels.some(covers)) continue;
      this.labels.push(label);
      pen.strokeText(text, left, label.y);
      return pen.fillText(text, left, label.y);
    }
  }
}
