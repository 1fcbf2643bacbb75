// What every view needs: calls to the server, the alert bar, and making elements.

export const $ = (selector) => document.querySelector(selector);

const GONE = "The server is not answering. If it has stopped, run the same command again and " +
  "open the address that it prints. Every earlier answer is in the file.";
const PATIENCE = 15000; // Milliseconds to wait for a write.

/** GETs `path`, or POSTs `body` to it. Throws an Error whose message is for the judge to read. */
export async function request(path, body) {
  const post = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE),
  };
  const response = await fetch(path, post).catch(() => {
    throw new Error(GONE);
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const call = async (path, body) => (await request(path, body)).json();

/** Runs `action`. If it fails, the alert says so after `loss`, and offers to run it again. */
export async function attempt(action, loss = "") {
  try {
    await action();
    $("#alert").hidden = true;
  } catch (error) {
    $("#alert").hidden = false;
    $("#alert p").textContent = `${loss} ${error.message}`.trim();
    $("#alert button").onclick = () => attempt(action, loss);
  }
}

/** An element. Strings among its children become text, never markup. */
export function element(tag, attributes = {}, ...children) {
  const made = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

export const source = (image, size) => `images/${image.number}/${size}`;
export const percent = (fraction) => `${Math.round(100 * fraction)}%`;
export const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export function wording({ factor, kind }) {
  const name = element("strong", {}, factor);
  return kind === "rank" ? ["Which has more ", name, "?"] : ["Do they have the same ", name, "?"];
}

/** How far the features are, or "" once they are all there. */
export function preparation({ done, total, fault }) {
  if (fault) return `Pairs are random, since the model cannot run. ${fault}`;
  return done < total ? `Reading the images: ${done.toLocaleString("en")} of ${counted(total, "image")}.` : "";
}
