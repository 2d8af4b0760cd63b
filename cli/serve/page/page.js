// Whatever comes from the server becomes a text node. The page's policy forbids making HTML of it.
"use strict";

const byId = (id) => document.getElementById(id);
const conversation = [];
let answering = null; // an AbortController

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

async function request(path, options = {}) {
  const key = sessionStorage.getItem("key");
  // A header holds bytes, and the key file is UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(key ?? ""));
  const response = await fetch(path, { ...options, headers: key ? { Authorization: `Bearer ${bytes}` } : {} });
  if (response.ok) return response;
  if (response.status === 401) {
    byId("sign-in").hidden = false;
    throw new Error(key ? "That key is wrong." : "This server needs an API key.");
  }
  const body = await response.json().catch(() => ({}));
  throw new Error(body.error?.message ?? `The server answered with status ${response.status}.`);
}

const post = (path, body, signal) => request(path, { method: "POST", body: JSON.stringify(body), signal });

async function attempt(action) {
  byId("problem").textContent = "";
  try {
    await action();
  } catch (error) {
    if (error.name === "AbortError") return;
    byId("problem").textContent = error.message;
    byId("problem").scrollIntoView({ block: "nearest" });
  }
}

function onSubmit(id, action) {
  const button = byId(id).querySelector("button");
  byId(id).addEventListener("submit", async (event) => {
    event.preventDefault();
    if (button.disabled) return;
    button.disabled = true;
    await attempt(action);
    button.disabled = false;
  });
}

async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let held = "", part; !(part = await reader.read()).done; ) {
    const lines = (held + part.value).split("\n");
    held = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data: {"))) {
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new Error(event.error.message);
      yield event;
    }
  }
}

async function writeAnswer(response, shown) {
  const reasoning = element("div", "text");
  const thoughts = element("details", "reasoning", element("summary", "", "Reasoning"), reasoning);
  const note = element("small", "");
  let began = 0;
  for await (const { choices: [choice], usage } of eventsOf(response)) {
    const follows = innerHeight + scrollY >= document.documentElement.scrollHeight - 40;
    const { content, reasoning_content: thought } = choice?.delta ?? {};
    if (thought && !thoughts.isConnected) shown.before(thoughts);
    if (thought) reasoning.append(thought);
    if (content) shown.append(content);
    if (content || thought) began ||= performance.now();
    if (choice?.finish_reason === "length") note.append("The context is full. ");
    if (usage?.completion_tokens > 1 && began) {
      const rate = (1000 * (usage.completion_tokens - 1)) / Math.max(performance.now() - began, 1);
      note.append(`${usage.completion_tokens} tokens, ${rate.toFixed(1)} a second`);
    }
    if (follows) scrollTo(0, document.documentElement.scrollHeight);
  }
  shown.after(note);
}

// Shrunk here, so that a chat with photos stays within the server's limit.
async function pictureOf(file) {
  const image = await createImageBitmap(file).catch(() => {
    throw new Error(`This browser cannot read ${file.name} as a picture. Convert it to PNG or JPEG.`);
  });
  const scale = Math.min(1, 1536 / Math.max(image.width, image.height));
  const canvas = element("canvas", "picture");
  [canvas.width, canvas.height] = [image.width, image.height].map((side) => Math.ceil(side * scale));
  const pen = canvas.getContext("2d");
  pen.fillStyle = "white";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas;
}

async function chat() {
  const text = byId("message").value;
  const chosen = new DataTransfer();
  for (const file of byId("pictures").files) chosen.items.add(file);
  const pictures = await Promise.all([...chosen.files].map(pictureOf));
  const parts = pictures.map((canvas) => ({ type: "image_url", image_url: { url: canvas.toDataURL("image/jpeg") } }));
  const asked = { role: "user", content: parts.length ? [...parts, { type: "text", text }] : text };
  const shown = element("p", "text assistant");
  const turn = element("div", "", ...pictures, element("p", "text user", text), shown);
  const body = {
    model: byId("model").value,
    messages: [...conversation, asked],
    stream: true,
    stream_options: { include_usage: true },
  };
  byId("messages").append(turn);
  byId("message").value = byId("pictures").value = "";
  byId("stop").hidden = false;
  scrollTo(0, document.documentElement.scrollHeight);
  answering = new AbortController();
  try {
    await writeAnswer(await post("v1/chat/completions", body, answering.signal), shown);
  } catch (error) {
    if (turn.isConnected && !shown.textContent) {
      turn.remove();
      byId("message").value ||= text;
      if (!byId("pictures").files.length) byId("pictures").files = chosen.files;
    }
    throw error;
  } finally {
    byId("stop").hidden = true;
    const content = shown.textContent;
    if (turn.isConnected) conversation.push(asked, { role: "assistant", content });
  }
}

async function transcribe() {
  const body = new FormData();
  body.append("response_format", byId("format").value);
  body.append("file", byId("recording").files[0]);
  byId("transcript").textContent = "";
  const response = await request("v1/audio/transcriptions", { method: "POST", body });
  byId("transcript").textContent = await response.text();
}

async function speak() {
  const body = { input: byId("words").value, voice: byId("voice").value, response_format: "wav" };
  const sound = await (await post("v1/audio/speech", body)).blob();
  URL.revokeObjectURL(byId("sound").src);
  Object.assign(byId("sound"), { src: URL.createObjectURL(sound), hidden: false });
}

// The samples of a metric in Prometheus's text format, each with its labels and `value`.
function samplesOf(metrics, name) {
  const unescape = (text) => text.replace(/\\(.)/g, (_, letter) => (letter === "n" ? "\n" : letter));
  return [...metrics.matchAll(new RegExp(`^clinfer_${name}({.*})? (\\S+)$`, "gm"))].map(([, labels, value]) => {
    const pairs = [...(labels ?? "").matchAll(/(\w+)="((?:\\.|[^"\\])*)"/g)];
    return { ...Object.fromEntries(pairs.map(([, key, text]) => [key, unescape(text)])), value: Number(value) };
  });
}

async function showDevice() {
  const metrics = await (await request("metrics")).text();
  const [fallbacks, busy, audio] = ["fallbacks", "busy_seconds", "audio_seconds"].map((name) =>
    samplesOf(metrics, `${name}_total`));
  const rows = samplesOf(metrics, "device_info").map(({ model, device, platform }, i) =>
    element("tr", "", ...[model, device, platform, fallbacks[i].value].map((cell) => element("td", "", cell))));
  byId("placements").replaceChildren(...rows);

  const speeds = [];
  for (const [name, work] of [["prompt", "Reading prompts"], ["generated", "Writing answers"]])
    for (const { value } of samplesOf(metrics, `${name}_tokens_per_second`))
      if (value) speeds.push(`${work}: ${value.toFixed(1)} tokens a second.`);
  audio.forEach(({ model, value }, i) => {
    if (value) speeds.push(`${model}: ${(value / busy[i].value).toFixed(1)} times real time.`);
  });
  const idle = rows.length ? "Speeds appear after the first request." : "No model is loaded yet.";
  byId("speed").replaceChildren(...(speeds.length ? speeds : [idle]).map((line) => element("div", "", line)));
}

async function askDoctor() {
  const { findings, facts } = await (await request("doctor")).json();
  const folded = (className, title, texts) =>
    element("details", className, element("summary", "", title),
      ...texts.filter(Boolean).map((text) => element("p", "text", text)));
  byId("findings").replaceChildren(
    ...findings.map(({ severity, summary, evidence, consequence, fix }) =>
      folded(severity, `${severity}: ${summary}`, [evidence, consequence, fix])),
    folded("", "Facts", facts.map(({ topic, text }) => `${topic}: ${text}`)));
}

async function showSection() {
  const links = [...document.querySelectorAll("nav a")];
  const chosen = links.find((link) => link.hash === location.hash) ?? links[0];
  for (const link of links) {
    link.setAttribute("aria-current", link === chosen);
    document.querySelector(link.hash).hidden = link !== chosen;
  }
  if (chosen.hash === "#device") await showDevice();
}

async function start() {
  const { data: models } = await (await request("v1/models")).json();
  for (const [section, kind, list] of [["chat", "language", "model"], ["transcribe", "whisper"], ["speak", "voice", "voice"]]) {
    const names = models.filter((model) => model.kind === kind).map((model) => model.id);
    byId(section).querySelector(".absent").hidden = names.length > 0;
    byId(section).querySelector("form").hidden = names.length === 0;
    if (list) byId(list).replaceChildren(...names.map((name) => new Option(name, name)));
  }
  byId("sign-in").hidden = true;
  document.querySelector("main").hidden = false;
  await showSection();
}

onSubmit("sign-in", () => {
  sessionStorage.setItem("key", byId("key").value.trim());
  return start();
});
onSubmit("chat-form", chat);
onSubmit("transcribe-form", transcribe);
onSubmit("speak-form", speak);
onSubmit("doctor-form", askDoctor);
byId("message").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("chat-form").requestSubmit();
});
byId("stop").addEventListener("click", () => answering.abort());
byId("clear").addEventListener("click", () => {
  answering?.abort();
  conversation.length = 0;
  byId("messages").replaceChildren();
});
addEventListener("hashchange", () => attempt(showSection));
attempt(start);
