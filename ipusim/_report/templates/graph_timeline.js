// What each tile does, cycle by cycle, and its totals. A saved profile cannot tell the tiles apart,
// so its timeline has a row for each activity instead.

function showTimeline(data) {
  const sums = (changes) => {
    let sum = 0;
    return Float64Array.from(changes, (change) => (sum += change));
  };
  const [steps, tiles, starts, lengths] = data.barChanges.map(sums);
  const colours = data.activities.map(([, , colour]) => rgb(colour));
  const waiting = colours.at(-1);
  const { numTiles } = data.target;
  const rowCount = data.hasTiles ? numTiles : colours.length - 1;
  const rowsPerIPU = data.hasTiles ? data.target.tilesPerIPU : rowCount;
  // IPUs keep their own time, so a timeline that is cut short ends at a different cycle on each.
  const ends = new Float64Array(rowCount / rowsPerIPU).fill(data.isWhole ? data.cycles : 0);
  starts.forEach((start, bar) => {
    const ipu = Math.floor(tiles[bar] / rowsPerIPU);
    ends[ipu] = Math.max(ends[ipu], start + lengths[bar]);
  });
  const begin = data.isWhole || !starts.length ? 0 : least(starts);
  const waitedFor = data.byTile.waitedFor.indexOf(greatest(data.byTile.waitedFor));
  const height = Math.min(Math.max(rowCount * 24, data.hasTiles ? 0 : 160), 496) + 60;
  const margins = { left: data.hasTiles ? 64 : 130, right: 16 };
  const plot = new Plot(document.getElementById("timeline"), height, margins);
  const totals = new Plot(document.getElementById("totals"), height, { left: 0, right: 0 });
  const whole = { cycles: [begin, Math.max(greatest(ends), begin + 1)], tiles: [0, rowCount] };
  let view = whole;

  // A pixel may hold many tiles and steps, so each bar tints it by the share that it covers.
  function paint(target, forEachBar) {
    const [first, last] = target.y;
    const [columns, rows] = [target.width, Math.min(last - first, target.height)];
    const rowOf = (tile) => Math.floor(((tile - first) * rows) / (last - first));
    const tilesInRow = new Uint32Array(rows);
    for (let tile = first; tile < last; tile++) tilesInRow[rowOf(tile)]++;
    const stride = 3 * (columns + 2);
    const tint = new Float64Array(rows * stride);
    const edge = (row, x, colour, weight) => {
      const across = Math.min(Math.max(target.across(x), 0), columns);
      const [at, part] = [row * stride + 3 * Math.floor(across), across % 1];
      for (let channel = 0; channel < 3; channel++) {
        const change = weight * (colour[channel] - waiting[channel]);
        tint[at + channel] += change * (1 - part);
        tint[at + channel + 3] += change * part;
      }
    };
    forEachBar((tile, from, to, activity) => {
      if (tile < first || tile >= last) return;
      const row = rowOf(tile);
      edge(row, from, colours[activity], 1 / tilesInRow[row]);
      edge(row, to, colours[activity], -1 / tilesInRow[row]);
    });
    for (let at = 0; at < tint.length; at++) if (at % stride >= 3) tint[at] += tint[at - 3];
    target.pixels(columns, rows, (column, row) =>
      waiting.map((level, channel) => level + tint[row * stride + 3 * column + channel]),
    );
    target.pen.fillStyle = "#fff";
    if (target.height >= 6 * rows)
      for (let tile = first + 1; tile < last; tile++)
        target.pen.fillRect(0, Math.round(target.down(tile)), columns, 1);
  }

  function draw() {
    plot.begin(view.cycles, view.tiles);
    paint(plot, (add) =>
      starts.forEach((start, bar) =>
        add(tiles[bar], start, start + lengths[bar], data.stepActivities[steps[bar]]),
      ),
    );
    ends.forEach((end, ipu) => {
      const first = Math.max(ipu * rowsPerIPU, view.tiles[0]);
      const last = Math.min((ipu + 1) * rowsPerIPU, view.tiles[1]);
      if (first < last && end < view.cycles[1])
        plot.box(Math.max(end, view.cycles[0]), first, view.cycles[1], last, "#fff");
    });
    plot.xAxis("Cycle");
    if (data.hasTiles) labelTiles();
    else labelActivities();
    totals.begin([0, Math.max(data.cycles, 1)], data.hasTiles ? view.tiles : [0, numTiles]);
    paint(totals, (add) => {
      for (let tile = 0; tile < numTiles; tile++) {
        let sum = 0;
        data.activities.forEach(([key], index) => {
          add(tile, sum, sum + data.byTile[key][tile], index);
          sum += data.byTile[key][tile];
        });
      }
    });
    totals.text("Totals by tile", totals.width / 2, totals.height + 13, "center");
  }

  function labelTiles() {
    plot.yAxis("Tile", { counts: true });
    if (data.byTile.waitedFor[waitedFor] && waitedFor >= view.tiles[0] && waitedFor < view.tiles[1]) {
      plot.text("\u25c0", plot.width + 2, plot.down(waitedFor + 0.5), "left", "#c1121f");
      const key = `\u25c0 marks tile ${waitedFor}, the most waited for`;
      plot.text(key, plot.width, -12, "right", "#c1121f");
    }
  }

  function labelActivities() {
    for (let row = view.tiles[0]; row < view.tiles[1]; row++)
      plot.text(data.activities[row][1].split(" (")[0], -8, plot.down(row + 0.5), "right");
  }

  function show(next) {
    view = next;
    draw();
  }

  plot.explain((cycle, y) => {
    const tile = Math.floor(y);
    const lines = [`${data.hasTiles ? `Tile ${tile}, cycle` : "Cycle"} ${number(cycle)}`];
    const bar = starts.findIndex(
      (start, bar) => tiles[bar] === tile && start <= cycle && cycle < start + lengths[bar],
    );
    if (cycle > ends[Math.floor(tile / rowsPerIPU)]) return [...lines, "Not recorded"];
    if (bar < 0) return data.hasTiles ? [...lines, data.activities.at(-1)[1]] : lines;
    return [
      ...lines,
      data.programs[data.stepPrograms[steps[bar]]],
      data.activities[data.stepActivities[steps[bar]]][1],
      `${number(lengths[bar])} cycles from ${number(starts[bar])}`,
    ];
  });
  totals.explain((_, y) => [
    `Tile ${Math.floor(y)}`,
    ...data.activities.map(([key, title]) => `${title}: ${number(data.byTile[key][Math.floor(y)])}`),
  ]);
  onDrag(plot, ([from, to], [first, last]) =>
    show({
      cycles: [Math.floor(from), Math.floor(to) + 1],
      tiles: [Math.floor(first), Math.min(Math.floor(last) + 1, rowCount)],
    }),
  );
  document.getElementById("whole").addEventListener("click", () => show(whole));
  for (const button of document.querySelectorAll("button[data-tile]"))
    button.addEventListener("click", () => {
      const first = Math.max(Math.min(button.dataset.tile - 12, rowCount - 24), 0);
      show({ ...view, tiles: [first, Math.min(first + 24, rowCount)] });
      plot.canvas.scrollIntoView({ block: "nearest" });
    });
  drawNowAndOnResize(draw);
  offerPasses(data.repeats, greatest(ends), (cycles) => show({ ...view, cycles }));
}

// Lets the user choose one pass of a Repeat, of those that are drawn: the ones over by `end`.
function offerPasses(repeats, end, choose) {
  const [field, menu] = ["pass", "repeat"].map((id) => document.getElementById(id));
  const offered = repeats
    .map(({ title, numbers, cyclesFrom, cyclesTo }) => ({
      title,
      passes: numbers
        .map((number, at) => ({ number, from: cyclesFrom[at], to: cyclesTo[at] }))
        .filter((pass) => pass.from < pass.to && pass.to <= end),
    }))
    .filter(({ passes }) => passes.length)
    .reverse(); // The profile lists a Repeat after those inside it.
  if (!offered.length) return;
  document.getElementById("passes").hidden = false;
  menu.append(...offered.map(({ title }) => new Option(title)));

  // An inner Repeat has each number many times. The one meant is within the pass chosen before it.
  let [origin, shownFrom] = [0, 0];
  function chooseRepeat() {
    const numbers = offered[menu.selectedIndex].passes.map((pass) => pass.number);
    [field.min, field.max, field.value, origin] = [least(numbers), greatest(numbers), "", shownFrom];
    field.placeholder = `${field.min}\u2013${field.max}`;
  }
  function choosePass() {
    const same = offered[menu.selectedIndex].passes.filter((p) => p.number === Number(field.value));
    const pass = same.find(({ from }) => from >= origin) ?? same[0];
    if (!pass) return;
    shownFrom = pass.from;
    choose([pass.from, pass.to]);
  }
  menu.addEventListener("change", chooseRepeat);
  field.addEventListener("input", choosePass);
  document.getElementById("whole").addEventListener("click", () => (field.value = ""));
  chooseRepeat();
  field.value = location.hash.match(/^#pass=(\d+)$/)?.[1] ?? "";
  choosePass();
}

// Lets the user drag a box. One that is flat or thin keeps the whole of the other axis.
function onDrag(plot, choose) {
  const { canvas } = plot;
  let anchor, picture;
  const ranges = (event) => {
    const point = plot.under(event);
    const range = (a, b, pixels, all) =>
      Math.abs(pixels) < 6 ? all : [Math.min(a, b), Math.max(a, b)];
    return [
      range(anchor.x, point.x, plot.across(point.x) - plot.across(anchor.x), plot.x),
      range(anchor.y, point.y, plot.down(point.y) - plot.down(anchor.y), plot.y),
    ];
  };
  canvas.addEventListener("pointerdown", (event) => {
    anchor = plot.under(event);
    picture = plot.pen.getImageData(0, 0, canvas.width, canvas.height);
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!anchor) return;
    const [x, y] = ranges(event);
    plot.pen.putImageData(picture, 0, 0);
    plot.box(x[0], y[0], x[1], y[1], "#1d212840");
  });
  for (const type of ["pointerup", "pointercancel"])
    canvas.addEventListener(type, (event) => {
      if (!anchor) return;
      const [x, y] = ranges(event);
      anchor = undefined;
      plot.pen.putImageData(picture, 0, 0);
      const inward = ([from, to]) => [from, Math.max(from, to - 1e-6)];
      if (type === "pointerup") choose(inward(x), inward(y));
    });
}
