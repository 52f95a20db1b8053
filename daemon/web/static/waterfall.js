// Draws the last two minutes of vibration, newest on top, on the same chainage scale as the line above it.

const COLOUR_STOPS = [[11, 17, 32], [22, 40, 84], [72, 52, 140], [178, 62, 122], [245, 132, 62], [253, 240, 170]];
const NO_DATA_COLOUR = [48, 53, 62]; // the same as the background of the waterfall's frame
const TRAIN_COLOUR = "#7ff3ff";
const GRID_S = 30;

const PALETTE = Array.from({ length: 256 }, (_, level) => {
  if (level === 0) return NO_DATA_COLOUR;
  const at = ((level - 1) / 255) * (COLOUR_STOPS.length - 1);
  const [low, high] = [COLOUR_STOPS[Math.floor(at)], COLOUR_STOPS[Math.floor(at) + 1]];
  return low.map((value, index) => value + (high[index] - value) * (at % 1));
});

export class Waterfall {
  cursor = "";
  #latest = null;
  #image = null;
  #offscreen = document.createElement("canvas");
  #canvas;
  #notice;

  constructor(frame) {
    this.#canvas = frame.querySelector("canvas");
    this.#notice = frame.querySelector("p");
    new ResizeObserver(() => this.#draw()).observe(frame);
  }

  // Adds the rows of one answer from /waterfall.json, or shows the notice if the answer is null.
  update(answer) {
    this.#notice.hidden = answer !== null;
    if (answer === null) return;
    const { columns, depth } = answer;
    if (!answer.follows) {
      this.#image = new ImageData(columns, depth);
      Object.assign(this.#offscreen, { width: columns, height: depth });
    }
    const [levels, pixels] = [atob(answer.levels), this.#image.data];
    const rows = levels.length / columns;
    pixels.copyWithin(4 * levels.length, 0);
    for (let index = 0; index < levels.length; index++) {
      const at = 4 * ((rows - 1 - Math.floor(index / columns)) * columns + (index % columns));
      pixels.set(PALETTE[levels.charCodeAt(index)], at);
      pixels[at + 3] = 255;
    }
    this.#offscreen.getContext("2d").putImageData(this.#image, 0, 0);
    this.cursor = answer.cursor;
    this.#latest = answer;
    this.#draw();
  }

  #draw() {
    const [canvas, latest] = [this.#canvas, this.#latest];
    if (latest === null) return;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "600 12px system-ui, sans-serif";

    const { fromM = latest.from_m, toM = latest.to_m } = document.querySelector("svg.line")?.dataset ?? {};
    const shownS = latest.depth * latest.row_s;
    const x = (metres) => ((metres - fromM) / (toM - fromM)) * width;
    const y = (agoS) => (agoS / shownS) * height;
    pen.drawImage(this.#offscreen, x(latest.from_m), 0, x(latest.to_m) - x(latest.from_m), height);

    for (let agoS = GRID_S; agoS < shownS - 5; agoS += GRID_S) {
      pen.fillStyle = "#ffffff22";
      pen.fillRect(0, Math.round(y(agoS)), width, 1);
      label(pen, `${agoS} s ago`, 4, y(agoS), "#c5cfdd");
    }
    const shown = latest.trains.filter((train) => Math.min(...train.tail_s) < shownS);
    for (const train of shown) drawTrain(pen, train, x, y, width, height);
    canvas.dataset.trains = shown.length;
  }
}

function drawTrain(pen, train, x, y, width, height) {
  const edge = (agoS) => train.chainage_m.map((metres, index) => [x(metres), y(agoS[index])]);
  const [head, tail] = [edge(train.head_s), edge(train.tail_s)];
  pen.beginPath();
  for (const point of [...head, ...tail.toReversed()]) pen.lineTo(...point);
  pen.closePath();
  Object.assign(pen, { strokeStyle: TRAIN_COLOUR, lineWidth: 1.25, lineJoin: "round" });
  pen.stroke();
  // The label goes a third of the way along the train's path, so that the labels of crossing trains stay apart.
  const [left, top] = head[Math.floor(head.length * (train.direction > 0 ? 0.3 : 0.7))];
  const text = train.direction > 0 ? `${train.speed_kmh} km/h →` : `← ${train.speed_kmh} km/h`;
  if (top < height - 22) label(pen, text, Math.min(left, width - 96), Math.max(top + 12, 10), TRAIN_COLOUR);
}

function label(pen, text, left, middle, colour) {
  pen.fillStyle = "#0b1120cc";
  pen.beginPath();
  pen.roundRect(left, middle - 9, pen.measureText(text).width + 10, 18, 4);
  pen.fill();
  pen.fillStyle = colour;
  pen.fillText(text, left + 5, middle + 4);
}
