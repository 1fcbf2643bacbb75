// Images at full resolution, side by side, which move together.

import { $, element, percent, source } from "./common.js";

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
export function thumbnail(image, together = [image]) {
  const picture = element("img", { src: source(image, "small"), alt: image.name, loading: "lazy" });
  const attributes = { type: "button", class: "thumb", title: image.name };
  return element("button", { ...attributes, click: () => zoom(together) }, picture);
}

function figure(image) {
  const attributes = { src: source(image, "full"), alt: image.name, draggable: false };
  const pane = element("div", {
    class: "pane",
    tabindex: 0,
    role: "group",
    "aria-label": image.name,
    scroll: () => follow(pane),
    pointermove: (event) => {
      const dragged = event.buttons && event.pointerType === "mouse";
      if (dragged) pane.scrollBy(-event.movementX, -event.movementY);
    },
  }, element("img", { ...attributes, load: resize }));
  return element("figure", {}, pane, element("figcaption", { class: "quiet" }, image.name));
}

function resize() {
  dialog.querySelector("output").textContent = percent(scale);
  for (const pane of panes()) {
    const picture = pane.firstChild;
    if (picture.naturalWidth) picture.width = picture.naturalWidth * scale;
    place(pane);
  }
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
  button.addEventListener("click", () => {
    scale = Math.min(16, Math.max(1 / 16, scale * button.dataset.times));
    resize();
  });
}
dialog.addEventListener("keydown", (event) => {
  if (event.key.toLowerCase() !== "z" || event.repeat) return;
  event.stopPropagation();
  dialog.close();
});
