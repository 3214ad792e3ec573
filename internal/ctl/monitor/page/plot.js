// A live plot of one field.

import { html, setText } from "./dom.js";
import * as format from "./format.js";

const windowSeconds = 20;
const pad = { top: 8, bottom: 18, right: 4 };

// Round values that cover a range, in about three steps.
function ticks(low, high) {
  const margin = high - low > 1e-12 * Math.abs(high) ? 0 : Math.abs(high) / 10 || 1;
  const rough = (high + margin) / 3 - (low - margin) / 3;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((n) => n * power >= rough) ?? 10);
  const first = Math.floor((low - margin) / step);
  return Array.from({ length: Math.ceil((high + margin) / step) - first + 1 }, (_, i) => (first + i) * step);
}

export class Plot {
  points = []; // [time, value or null]
  pointer = null;
  now = 0;

  constructor(path, colour, remove) {
    this.path = path;
    this.colour = colour;
    this.readout = html("span", "readout");
    this.canvas = html("canvas", "");
    const close = html("button", "close", "×");
    close.ariaLabel = `Stop plotting ${path}`;
    close.addEventListener("click", remove);
    const caption = html("figcaption", "", html("span", "path", path), this.readout, close);
    this.element = html("figure", `colour${colour}`, caption, this.canvas);
    this.canvas.addEventListener("pointermove", (event) => this.point(event.offsetX));
    this.canvas.addEventListener("pointerleave", () => this.point(null));
  }

  point(x) {
    this.pointer = x;
    this.draw(this.now);
  }

  add(time, value) {
    if (this.points.length === 0 || time >= this.points.at(-1)[0]) this.points.push([time, value]);
  }

  draw(now) {
    this.now = now;
    const start = now - 1000 * windowSeconds;
    while (this.points.length > 1 && this.points[1][0] < start) this.points.shift();
    const known = this.points.filter(([, value]) => value !== null);
    const { clientWidth: width, clientHeight: height } = this.canvas;
    Object.assign(this.canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    if (known.length === 0) return setText(this.readout, "–");

    const pen = this.canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${getComputedStyle(this.canvas).fontFamily}`;
    const values = known.map(([, value]) => value);
    const levels = ticks(Math.min(...values), Math.max(...values));
    const left = 10 + Math.max(30, ...levels.map((level) => pen.measureText(format.value(level, 12)).width));
    const area = { left, right: width - pad.right, bottom: height - pad.bottom };
    const x = (time) => left + ((area.right - left) * (time - start)) / (now - start);
    const y = (value) => area.bottom - ((area.bottom - pad.top) * (value - levels[0])) / (levels.at(-1) - levels[0]);
    this.drawAxes(pen, area, levels, y);
    pen.beginPath();
    pen.rect(left, 0, width, height);
    pen.clip();
    this.drawLine(pen, x, y);
    this.drawMarker(pen, known, x, y);
  }

  drawAxes(pen, area, levels, y) {
    const { color, borderTopColor } = getComputedStyle(this.canvas);
    pen.textAlign = "right";
    for (const level of levels) {
      pen.fillStyle = borderTopColor;
      pen.fillRect(area.left, Math.round(y(level)), area.right - area.left, 1);
      pen.fillStyle = color;
      pen.fillText(format.value(level, 12), area.left - 8, y(level) + 4);
    }
    for (let ago = 0; ago < windowSeconds; ago += 5) {
      pen.textAlign = ago ? "center" : "right";
      pen.fillText(ago ? `−${ago} s` : "now", area.right - ((area.right - area.left) * ago) / windowSeconds, area.bottom + 15);
    }
  }

  drawLine(pen, x, y) {
    const { color } = getComputedStyle(this.element);
    Object.assign(pen, { strokeStyle: color, fillStyle: color, lineWidth: 1.75, lineJoin: "round" });
    pen.beginPath();
    this.points.forEach(([time, value], i) => {
      if (value === null) return;
      if (this.points[i - 1]?.[1] === null) pen.moveTo(x(time), y(value));
      else pen.lineTo(x(time), y(value));
    });
    pen.stroke();
  }

  // Marks the point nearest the pointer, or else the newest.
  drawMarker(pen, known, x, y) {
    const distance = ([time]) => Math.abs(x(time) - (this.pointer ?? x(this.now) + 1000));
    const [time, value] = known.reduce((best, point) => (distance(point) < distance(best) ? point : best));
    pen.beginPath();
    pen.arc(x(time), y(value), 3, 0, 2 * Math.PI);
    pen.fill();
    const when = this.pointer === null ? "" : ` at −${((this.now - time) / 1000).toFixed(2)} s`;
    setText(this.readout, format.value(value) + when);
  }
}
