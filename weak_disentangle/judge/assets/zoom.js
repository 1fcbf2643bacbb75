// Images at full resolution, side by side, which move together.

import { $, element, letter, percent, source } from "./common.js";

const dialog = $("#zoom");
const panes = () => [...dialog.querySelectorAll(".pane")];
let scale = 1;
let centre = [0.5, 0.5]; // The point in view, as fractions of an image's width and height.

export function zoom(images) {
  scale = 1;
  centre = [0.5, 0.5];
  dialog.querySelector(".pair").replaceChildren(...images.map(figure));
  dialog.showModal();
  resize();
}

/** A small picture of `image`, which opens `together` at full resolution. */
export function thumbnail(image, together = [image], label = image.name || "Image") {
  const picture = element("img", { src: source(image, "small"), alt: label, loading: "lazy" });
  const attributes = { type: "button", class: "thumb", title: label };
  return element("button", { ...attributes, click: () => zoom(together) }, picture);
}

function figure(image) {
  const label = image.name || "Image";
  const attributes = { src: source(image, "full"), alt: label, draggable: false };
  const pane = element("div", {
    class: "pane",
    tabindex: 0,
    role: "group",
    "aria-label": label,
    scroll: () => follow(pane),
    pointermove: (event) => {
      const dragged = event.buttons && event.pointerType === "mouse";
      if (dragged) pane.scrollBy(-event.movementX, -event.movementY);
    },
  }, element("img", { ...attributes, load: resize }));
  return element("figure", {}, pane, element("figcaption", { class: "quiet" }, image.name));
}

/** At a scale of 1 a large image shows pixel for pixel, and a small one fills its pane. */
function resize() {
  dialog.querySelector("output").textContent = percent(scale);
  dialog.classList.toggle("magnified", scale > 1);
  for (const pane of panes()) {
    const picture = pane.firstChild;
    const { naturalWidth: width, naturalHeight: height } = picture;
    const fit = Math.min(pane.offsetWidth / width, pane.offsetHeight / height);
    if (width) picture.width = Math.floor(width * Math.max(1, fit) * scale);
    place(pane);
  }
}

function magnify(times) {
  scale = Math.min(16, Math.max(1 / 16, scale * times));
  resize();
}

function place(pane) {
  pane.scrollLeft = centre[0] * pane.scrollWidth - pane.clientWidth / 2;
  pane.scrollTop = centre[1] * pane.scrollHeight - pane.clientHeight / 2;
  pane.dataset.placed = [pane.scrollLeft, pane.scrollTop];
}

function follow(moved) {
  if (moved.dataset.placed === String([moved.scrollLeft, moved.scrollTop])) return; // Our own doing.
  centre = [
    (moved.scrollLeft + moved.clientWidth / 2) / moved.scrollWidth,
    (moved.scrollTop + moved.clientHeight / 2) / moved.scrollHeight,
  ];
  panes().filter((pane) => pane !== moved).forEach(place);
}

for (const button of dialog.querySelectorAll("[data-times]")) {
  button.addEventListener("click", () => magnify(button.dataset.times));
}
dialog.addEventListener("keydown", (event) => {
  const times = { "+": 2, "=": 2, "-": 0.5 }[event.key];
  if (event.ctrlKey || event.metaKey) return;
  if (times) magnify(times);
  if (letter(event) !== "z" || event.repeat) return;
  event.stopPropagation();
  dialog.close();
});
