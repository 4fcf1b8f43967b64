// Memory: over the chip, by address, and over the program.

async function showMemory(data) {
  const describeTile = (tile) => [
    `Tile ${tile}: ${number(data.used[tile])} of ${number(data.target.bytesPerTile)} bytes`,
    ...(data.largest?.[1][tile] ?? [])
      .filter(Boolean)
      .map((size, rank) => `${number(size)} B: ${data.names[data.largest[0][tile][rank]]}`),
  ];
  showChips(data, describeTile);
  const { bytes, fullestTileBytes } = data.liveness.alwaysLive;
  showLiveness(data, "live-all", "all tiles", bytes, (step) => step.bytes + bytes);
  showLiveness(data, "live-tile", "the fullest tile", fullestTileBytes, (s) => s.fullestTileBytes, {
    limit: data.fullTiles.length && data.target.bytesPerTile,
  });
  if (data.cells)
    showAddresses(data, new Int8Array(await inflate(data.cells).arrayBuffer()), describeTile);
}

function showChips(data, describeTile) {
  const [xs, ys] = data.floorPlan;
  const [columns, rows] = [greatest(xs) + 1, greatest(ys) + 1];
  const isFull = new Set(data.fullTiles);
  // Beside tiles that are out of memory, the others are shaded by how near they are to it.
  const [fewest, most] = isFull.size
    ? [0, data.target.bytesPerTile]
    : [least(data.used), greatest(data.used)];
  const shade = (share) => `hsl(${48 - 48 * share} 88% ${84 - 50 * share}%)`;
  const gradient = [0, 0.5, 1].map(shade).join();
  document.getElementById("ramp").style.background = `linear-gradient(to right, ${gradient})`;
  document.getElementById("least").textContent = number(fewest);
  document.getElementById("most").textContent = number(most);
  const chips = Math.ceil(data.used.length / xs.length);
  const canvases = Array.from({ length: chips }, () => document.createElement("canvas"));
  document.getElementById("chips").append(...canvases);
  canvases.forEach((canvas, ipu) => {
    const height = Math.min(rows * 28, chips > 1 ? 190 : 330) + 22;
    const plot = new Plot(canvas, height, { left: 0, right: 0, bottom: 0 });
    const used = data.used.slice(ipu * xs.length, (ipu + 1) * xs.length);
    drawNowAndOnResize(() => {
      plot.begin([0, Math.max(columns, 16)], [0, rows]);
      plot.text(`IPU ${ipu}`, 0, -12, "left");
      used.forEach((bytes, tile) => {
        const share = (bytes - fewest) / Math.max(most - fewest, 1);
        const colour = isFull.has(ipu * xs.length + tile) ? data.fullColour : shade(share);
        plot.box(xs[tile], ys[tile], xs[tile] + 0.92, ys[tile] + 0.88, colour);
      });
    });
    plot.explain((x, y) => {
      const tile = used.findIndex((_, t) => xs[t] === Math.floor(x) && ys[t] === Math.floor(y));
      return tile < 0 ? [] : describeTile(ipu * xs.length + tile);
    });
  });
}

function showAddresses(data, categories, describeTile) {
  const tiles = data.used.length;
  const cells = categories.length / tiles;
  const categoryAt = (tile, cell) => categories[tile * cells + cell];
  let top = 1;
  for (let tile = 0; tile < tiles; tile++)
    for (let cell = top; cell < cells; cell++) if (categoryAt(tile, cell) >= 0) top = cell + 1;
  top = Math.min(Math.ceil(top * 1.05), cells);
  const colours = data.categories.map(([, colour]) => rgb(colour));
  const perCell = data.cellBytes / 1024;
  const plot = new Plot(document.getElementById("addresses"), 372);
  drawNowAndOnResize(() => {
    plot.begin([0, tiles], [top * perCell, 0]);
    // Where a pixel is wider than a tile, it shows the fullest, so that no peak is lost.
    const shown = [];
    for (let tile = 0; tile < tiles; tile++) {
      const column = Math.floor(tile * Math.min(Math.floor(plot.width) / tiles, 1));
      if (!(data.used[shown[column]] >= data.used[tile])) shown[column] = tile;
    }
    const colourAt = (column, row) => colours[categoryAt(shown[column], top - 1 - row)];
    plot.pixels(shown.length, top, (column, row) => colourAt(column, row) ?? [243, 245, 248]);
    plot.xAxis("Tile", { counts: true });
    plot.yAxis(`kB from the base of memory, of ${kilobytes(data.target.bytesPerTile)}`);
    const interleaved = plot.down((data.interleavedBase - data.memoryBase) / 1024);
    if (interleaved < 0) return;
    plot.pen.fillRect(0, interleaved, plot.width, 1);
    plot.text("Interleaved above the line", plot.width, -12, "right");
  });
  plot.explain((x, y) => {
    const [tile, cell] = [Math.floor(x), Math.min(Math.floor(y / perCell), cells - 1)];
    const address = (data.memoryBase + cell * data.cellBytes).toString(16);
    const [title] = data.categories[categoryAt(tile, cell)] ?? ["Free"];
    return [`0x${address}: ${title}`, ...describeTile(tile)];
  });
}

function showLiveness(data, id, where, always, bytesAt, { limit = 0 } = {}) {
  const { steps, variables } = data.liveness;
  const bytes = steps.map(bytesAt);
  const count = Math.max(steps.length, 1);
  const most = Math.max(greatest(bytes), always, limit, 1024);
  const [unit, name] = most >= 2 ** 24 ? [2 ** 20, "MB"] : [1024, "kB"];
  const plot = new Plot(document.getElementById(id), 250);
  drawNowAndOnResize(() => {
    plot.begin([0, count], [(1.05 * most) / unit, 0]);
    // A step is at least a pixel wide, so that a short peak shows.
    const width = Math.max(1, count / plot.width) + 0.5 * (count / plot.width);
    bytes.forEach((size, step) => plot.box(step, 0, step + width, size / unit, "#0072b2"));
    plot.box(0, 0, count - 1 + width, always / unit, "#b9bfc9");
    if (limit) {
      plot.text("The line is a tile's memory", plot.width, -12, "right", "#c1121f");
      plot.pen.fillRect(0, plot.down(limit / unit), plot.width, 1);
    }
    plot.xAxis("Step", { counts: true });
    plot.yAxis(`Live ${name} on ${where}`);
  });
  plot.explain((x) => {
    const index = Math.floor(x);
    if (!steps[index]) return [];
    const live = variables.filter((v) => v.firstStep <= index && index <= v.lastStep);
    live.sort((a, b) => b.bytes - a.bytes);
    return [
      data.programs[steps[index].program],
      `${number(bytes[index])} bytes on ${where}`,
      `The fullest is tile ${steps[index].fullestTile}. Over all tiles:`,
      ...live.slice(0, 6).map((v) => `${number(v.bytes)} B: ${v.name}`),
    ];
  });
}
