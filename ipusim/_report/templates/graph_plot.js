// Canvases with axes, pixel pictures and the tooltip. Names reach the page only as text.

const number = (value) => Math.round(value).toLocaleString("en-GB");
const kilobytes = (bytes) => `${(bytes / 1024).toLocaleString("en-GB")} kB`;
const rgb = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
const greatest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

function inflate(base64) {
  const bytes = Uint8Array.from(atob(base64), (char) => char.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

function drawNowAndOnResize(draw) {
  draw();
  addEventListener("resize", draw);
}

// Whole multiples of a round step between two values.
function ticks(from, to, most) {
  const [low, high] = [Math.min(from, to), Math.max(from, to)];
  const finest = Math.max((high - low) / most, 1);
  const power = 10 ** Math.floor(Math.log10(finest));
  const step = [1, 2, 5, 10].map((n) => n * power).find((n) => n >= finest);
  const values = [];
  for (let at = Math.ceil(low / step) * step; at <= high; at += step) values.push(at + 0);
  return values;
}

// `x` runs from left to right and `y` from top to bottom, each as [from, to].
class Plot {
  constructor(canvas, height, margins) {
    this.canvas = canvas;
    this.fullHeight = height;
    this.margins = { left: 64, right: 8, top: 22, bottom: 38, ...margins };
  }

  begin(x, y) {
    const { canvas, margins } = this;
    canvas.style.height = `${this.fullHeight}px`;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = this.fullHeight * devicePixelRatio;
    this.width = Math.max(canvas.clientWidth - margins.left - margins.right, 1);
    this.height = this.fullHeight - margins.top - margins.bottom;
    [this.x, this.y] = [x, y];
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.translate(margins.left, margins.top);
    this.pen.font = "12px system-ui, sans-serif";
    this.pen.textBaseline = "middle";
  }

  across(x) {
    return ((x - this.x[0]) / (this.x[1] - this.x[0])) * this.width;
  }

  down(y) {
    return ((y - this.y[0]) / (this.y[1] - this.y[0])) * this.height;
  }

  under(event) {
    const box = this.canvas.getBoundingClientRect();
    const across = (event.clientX - box.left - this.margins.left) / this.width;
    const down = (event.clientY - box.top - this.margins.top) / this.height;
    const within = ([from, to], share) => from + (to - from) * Math.min(Math.max(share, 0), 1);
    const inside = across >= 0 && across < 1 && down >= 0 && down < 1;
    return { x: within(this.x, across), y: within(this.y, down), inside };
  }

  box(x0, y0, x1, y1, colour) {
    const [left, top] = [this.across(x0), this.down(y0)];
    this.pen.fillStyle = colour;
    this.pen.fillRect(left, top, this.across(x1) - left, this.down(y1) - top);
  }

  text(words, across, down, align, colour = "#59616e") {
    this.pen.fillStyle = colour;
    this.pen.textAlign = align;
    this.pen.fillText(words, across, down);
  }

  // An axis that counts things (tiles, steps) labels the middle of each.
  xAxis(title, { counts = false } = {}) {
    for (const x of ticks(this.x[0], this.x[1] - counts, this.width / 110)) {
      const across = this.across(x + counts / 2);
      const align = across > this.width - 30 ? "right" : "center";
      this.text(number(x), across, this.height + 13, align);
      this.pen.fillRect(across, this.height, 1, 4);
    }
    this.text(title, this.width / 2, this.height + 30, "center");
  }

  yAxis(title, { counts = false } = {}) {
    for (const y of ticks(this.y[0], this.y[1] - counts, this.height / 32)) {
      this.text(number(y), -8, this.down(y + counts / 2), "right");
      this.pen.fillRect(-4, this.down(y + counts / 2), 4, 1);
    }
    this.text(title, 0, -12, "left");
  }

  // Fills the plot with a grid of colours, which `colourAt(column, row)` gives as [r, g, b].
  pixels(columns, rows, colourAt) {
    const image = new ImageData(columns, rows);
    image.data.fill(255);
    for (let row = 0; row < rows; row++)
      for (let column = 0; column < columns; column++)
        image.data.set(colourAt(column, row), 4 * (row * columns + column));
    const sheet = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
    sheet.getContext("2d").putImageData(image, 0, 0);
    this.pen.imageSmoothingEnabled = false;
    this.pen.drawImage(sheet, 0, 0, this.width, this.height);
  }

  // `describe(x, y)` gives the lines of the tooltip.
  explain(describe) {
    const tip = document.getElementById("tip");
    this.canvas.addEventListener("pointerleave", () => (tip.hidden = true));
    this.canvas.addEventListener("pointermove", (event) => {
      const { x, y, inside } = this.under(event);
      const lines = inside ? describe(x, y) : [];
      tip.hidden = !lines.length;
      tip.textContent = lines.join("\n");
      const place = (at, size, room) => Math.max(at + size + 24 < room ? at + 14 : at - size - 14, 0);
      tip.style.left = tip.style.top = 0;
      tip.style.left = `${place(event.clientX, tip.offsetWidth, innerWidth)}px`;
      tip.style.top = `${place(event.clientY, tip.offsetHeight, innerHeight)}px`;
    });
  }
}
