// The web page: uploads an image to /v1/captions, and shows its caption in every style.

const MAX_STYLES = 64; // the server's limit for one request
const COPY_FEEDBACK_MILLISECONDS = 1500;

let captioners = [];
let imageFile;
let requestController;

const getElement = (id) => document.getElementById(id);
const formatStyleName = (name) => name.replaceAll("_", " ");

/** Return a new `tag` element that shows `textContent` as text, never as HTML. */
function createElement(tag, textContent, properties) {
  return Object.assign(document.createElement(tag), { textContent }, properties);
}

/** Return the names of the selected model's styles, without "plain". */
function getStyleNames() {
  return captioners.find(({ name }) => name === getElement("model").value).styles.slice(1);
}

function showStatus(text, isError = false) {
  getElement("status").textContent = text;
  getElement("status").classList.toggle("error", isError);
}

/** Return the JSON response of `path`, or throw an error with the server's message. */
async function fetchJson(path, options = {}) {
  const apiKey = getElement("api-key").value;
  const headers = apiKey ? { Authorization: `Bearer ${apiKey}` } : {};
  const response = await fetch(path, { ...options, headers });
  getElement("api-key-form").hidden = response.status !== 401;
  if (response.ok) return response.json();
  if (response.status === 401) throw new Error("This server requires an API key.");
  const body = await response.json().catch(() => ({}));
  throw new Error(body.detail ?? `The request failed with status ${response.status}. Try again.`);
}

async function loadModels() {
  try {
    const { models } = await fetchJson("v1/models");
    captioners = models.filter(({ kind }) => kind === "captioner");
    if (!captioners.length) throw new Error("This server has only translators.");
  } catch (error) {
    return showStatus(error.message, true);
  }
  const options = captioners.map(({ name }) => createElement("option", name, { value: name }));
  getElement("model").replaceChildren(...options);
  getElement("model-selector").hidden = captioners.length < 2;
  handleModelChange();
}

function handleModelChange() {
  const styleNames = getStyleNames();
  for (const [index, id] of ["first-style", "second-style"].entries()) {
    const options = styleNames.map((value) =>
      createElement("option", formatStyleName(value), { value }),
    );
    getElement(id).replaceChildren(...options);
    getElement(id).selectedIndex = index;
  }
  getElement("controls").hidden = !styleNames.length;
  getElement("blend").hidden = styleNames.length < 2;
  const headings = ["plain", ...styleNames].map(formatStyleName);
  showStatus(`Captions will appear here: ${headings.join(", ")}.`);
  requestCaptions();
}

/** Return a map from each style spec to request to the heading of its caption. */
function getHeadingsBySpec() {
  const strength = Number(getElement("strength").value);
  const formatSpec = (name, weight = 1) => `${name}:${Number((strength * weight).toFixed(2))}`;
  const headings = new Map([["plain", "plain"]]);
  // The plain caption and the blend also count toward the limit.
  for (const name of getStyleNames().slice(0, MAX_STYLES - 2)) {
    headings.set(formatSpec(name), formatStyleName(name));
  }
  if (!getElement("blend").hidden) {
    const balance = Number(getElement("balance").value);
    const first = getElement("first-style").value;
    const second = getElement("second-style").value;
    const blendSpec = `${formatSpec(first, 1 - balance)}+${formatSpec(second, balance)}`;
    headings.set(blendSpec, formatStyleName(`${first} + ${second}`));
  }
  return headings;
}

/** Caption the selected image, and abort any earlier request. */
async function requestCaptions() {
  if (!imageFile || !captioners.length) return;
  requestController?.abort();
  requestController = new AbortController();
  const { signal } = requestController;
  const headings = getHeadingsBySpec();
  const body = new FormData();
  body.append("image", imageFile);
  body.append("model", getElement("model").value);
  for (const spec of headings.keys()) body.append("style", spec);
  getElement("captions").ariaBusy = true;
  if (!getElement("captions").children.length) showStatus("Generating captions…");
  try {
    renderResponse(await fetchJson("v1/captions", { method: "POST", body, signal }), headings);
    showStatus("");
  } catch (error) {
    if (signal.aborted) return;
    renderResponse({});
    showStatus(error.message, true);
  }
}

/** Show a response of /v1/captions under `headings`. An empty response clears the results. */
function renderResponse({ captions = [], concepts = [], warnings = [] }, headings) {
  const rows = captions.map(({ style, caption }) => createCaptionRow(headings.get(style), caption));
  getElement("captions").replaceChildren(...rows);
  getElement("captions").ariaBusy = false;
  getElement("keywords").replaceChildren(...concepts.map((text) => createElement("li", text)));
  getElement("keyword-panel").hidden = !concepts.length;
  const captionWarnings = captions.flatMap(({ style, warnings = [] }) =>
    warnings.map((text) => `${headings.get(style)}: ${text}`),
  );
  const items = [...captionWarnings, ...warnings].map((text) => createElement("li", text));
  getElement("warnings").replaceChildren(...items);
  getElement("warnings").hidden = !items.length;
}

function createCaptionRow(heading, caption) {
  const row = getElement("caption-template").content.cloneNode(true);
  const [headingElement, captionElement, copyButton] = row.firstElementChild.children;
  headingElement.textContent = heading;
  captionElement.textContent = caption;
  copyButton.ariaLabel = `Copy the ${heading} caption`;
  copyButton.onclick = async () => {
    // The clipboard API requires a secure context, so also select the text for manual copying.
    getSelection().selectAllChildren(captionElement);
    await navigator.clipboard?.writeText(caption);
    copyButton.textContent = navigator.clipboard ? "Copied" : "Selected";
    setTimeout(() => (copyButton.textContent = "Copy"), COPY_FEEDBACK_MILLISECONDS);
  };
  return row;
}

function selectImage(file) {
  if (!file) return;
  imageFile = file;
  URL.revokeObjectURL(getElement("preview").src);
  getElement("preview").src = URL.createObjectURL(file);
  renderResponse({});
  requestCaptions();
}

/** Hide the preview if the browser cannot decode a format that the server can, such as HEIC. */
function updatePreview(event) {
  const isDecoded = event.type !== "error";
  getElement("preview").hidden = !isDecoded;
  getElement("placeholder").hidden = isDecoded;
}

function handleDragEvent(event) {
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop") selectImage(event.dataTransfer.files[0]);
}

getElement("preview").onload = getElement("preview").onerror = updatePreview;
getElement("file-input").onchange = ({ target }) => selectImage(target.files[0]);
getElement("model").onchange = handleModelChange;
getElement("strength").oninput = ({ target }) => {
  getElement("strength-value").value = target.value;
};
getElement("controls").onchange = requestCaptions;
getElement("api-key-form").onsubmit = (event) => {
  event.preventDefault();
  loadModels();
};
document.onpaste = ({ clipboardData }) => selectImage(clipboardData.files[0]);
document.ondragover = document.ondragleave = document.ondrop = handleDragEvent;
loadModels();
