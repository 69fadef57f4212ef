"use strict";

/** The queries of the command line, over unit vectors. Tokens are known by their rows. */
class Vectors {
  constructor(tokens, units, splitsWords) {
    Object.assign(this, { tokens, units, splitsWords });
    this.width = units.length / tokens.length;
    this.folded = tokens.map(Vectors.fold);
    this.rows = new Map(tokens.map((token, row) => [token, row]));
  }

  static fold(text) {
    return text.toLowerCase().normalize("NFC");
  }

  /** A word's row, or -1. In a subword vocabulary, a whole word usually follows a space. */
  find(word) {
    const spellings = this.splitsWords ? [word, " " + word] : [word];
    const exact = spellings.filter((s) => this.rows.has(s)).map((s) => this.rows.get(s));
    return exact.length ? Math.min(...exact) : this.folded.indexOf(Vectors.fold(word));
  }

  /** The word itself, then tokens that start with the text, then those that contain it. */
  search(text, count) {
    const wanted = Vectors.fold(text), starting = [], containing = [];
    this.folded.forEach((token, row) => {
      if (token.trimStart().startsWith(wanted)) starting.push(row);
      else if (token.includes(wanted)) containing.push(row);
    });
    const rows = new Set([this.find(text), ...starting.slice(0, count), ...containing.slice(0, count)]);
    return [...rows].filter((row) => row >= 0).slice(0, count);
  }

  /** The tokens nearest to a sum of unit vectors, less those in it, as {row, cosine}. */
  nearest(added, subtracted, count) {
    const { units, width } = this, target = new Float64Array(width), asked = [...added, ...subtracted];
    asked.forEach((row, nth) => {
      for (let i = 0; i < width; i++) target[i] += (nth < added.length ? 1 : -1) * units[row * width + i];
    });
    if (this.splitsWords) asked.push(...asked.map((row) => this.rows.get(this.tokens[row].trimStart())));
    const length = Math.sqrt(target.reduce((sum, x) => sum + x * x, 0)) || 1, best = [];
    for (let row = 0; row < this.tokens.length; row++) {
      let dot = 0;
      for (let i = 0; i < width; i++) dot += target[i] * units[row * width + i];
      const cosine = dot / length;
      if (asked.includes(row) || (best.length === count && cosine <= best[count - 1].cosine)) continue;
      best.push({ row, cosine });
      best.sort((a, b) => b.cosine - a.cosine).splice(count);
    }
    return best;
  }

  /** The added and subtracted rows of "king - man + woman". It throws what to tell the user. */
  parseSum(expression) {
    const added = [], subtracted = [];
    const wrong = new RangeError("Put + or - between each two words, as in king - man + woman.");
    let sign = 1;
    for (const piece of expression.split(/\s+/)) {
      for (const part of this.find(piece) >= 0 ? [piece] : piece.split(/([-+＋−－–])/)) {
        if (!part) continue;
        if (/^[-+＋−－–]$/.test(part)) {
          sign = ("+＋".includes(part) ? 1 : -1) * (sign || 1);
          continue;
        }
        if (!sign) throw wrong;
        if (this.find(part) < 0) throw new RangeError(`“${part}” is not on this page.`);
        (sign > 0 ? added : subtracted).push(this.find(part));
        sign = 0;
      }
    }
    if (sign) throw wrong;
    return { added, subtracted };
  }
}
