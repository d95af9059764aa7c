// Sends the pages' forms and buttons to the JSON API. Users' text is only ever set as text.

const $ = (selector, within = document) => within.querySelector(selector);
const author = $("#author");

export function complain(error) {
  $("#problem").textContent = error.message.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());
  $("#problem").hidden = false;
}

export async function call(method, address, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(address, { method, headers, body: body && JSON.stringify({ ...body, author: author.value }) })
    .catch(() => { throw new Error("the workbench does not answer; is `seqmill serve` still running?"); });
  const answer = await response.json().catch(() => ({ error: "the workbench failed; its terminal says why" }));
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status, version: answer.version });
  return answer;
}

async function busy(button, action) {
  button.disabled = $("#problem").hidden = true;
  await action().catch(complain);
  button.disabled = false;
}

// Storage, unlike a cookie, belongs to this port alone. It leads from a bare address back to the session's path.
function rememberSession() {
  const [, path, page] = location.pathname.match(/^(.*\/)(.*)$/);
  if (author) {
    localStorage.home = path;
    author.value = localStorage.author ?? "";
    author.oninput = () => (localStorage.author = author.value);
  } else if ("locked" in document.body.dataset && localStorage.home && localStorage.home !== path) {
    location.replace(localStorage.home + page + location.search);
  }
}

function startsTasks(form) {
  form.onsubmit = (event) => {
    event.preventDefault();
    const kind = event.submitter.value, data = new FormData(form), ids = data.getAll("ids");
    const selection = () => (ids.length ? { ids } : { filter: JSON.parse(form.dataset.filter) });
    const request = {
      search: () => ({ search: data.get("search"), ...selection() }),
      align: selection,
      pileup: () => ({ samples: data.getAll("samples"), region: data.get("region") }),
    }[kind]();
    busy(event.submitter, async () => {
      const task = await call("POST", "api/tasks", { kind, ...request });
      if ("stay" in form.dataset && task.state === "done") location.reload();
      else location.assign(`task?number=${task.task}`);
    });
  };
  form.onchange = ({ target }) => {
    const boxes = [...form.querySelectorAll("[type=checkbox][name=ids]")], label = $("#selection", form);
    if (target.id === "all") boxes.forEach((box) => (box.checked = target.checked));
    const ticked = boxes.filter((box) => box.checked).length;
    if (label) label.textContent = ticked ? `With the ${ticked} ticked:` : label.dataset.all;
  };
}

function corrects(form) {
  const field = (name) => form.elements.namedItem(name), conflict = $("#conflict");
  const address = `api/sequence?${new URLSearchParams({ id: form.dataset.id })}`;
  const automatic = new Map(); // what "Use automatic" filled in; it is sent as null
  const values = () => ({
    ...Object.fromEntries(["name", "description", "best_homolog"].map((name) =>
      [name, field(name).value === automatic.get(name) ? null : field(name).value])),
    tags: [field("tags").value],
    rating: Number(field("rating").value) || null,
    reviewed: field("reviewed").checked,
  });
  let saved = values(), toldOf;
  const changes = () => Object.entries(values()).filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(saved[name]));

  form.onsubmit = (event) => {
    event.preventDefault();
    busy(event.submitter, async () => {
      const version = event.submitter.name === "anyway" ? toldOf : Number(form.dataset.version);
      try {
        await call("PATCH", address, { version, ...Object.fromEntries(changes()) });
        saved = values();
        location.reload();
      } catch (error) {
        if (error.status !== 409) throw error;
        toldOf = error.version;
        $("span", conflict).textContent = error.message;
        conflict.hidden = false;
      }
    });
  };
  form.onkeydown = (event) => {
    if (event.key !== "Enter" || !event.target.matches("textarea, input")) return;
    event.preventDefault();
    form.requestSubmit(field("save"));
  };
  $("a", conflict).onclick = () => (saved = values());
  onbeforeunload = (event) => { if (changes().length) event.preventDefault(); };
  addEventListener("click", ({ target }) => {
    if (target.dataset.automatic) automatic.set(target.dataset.automatic, (field(target.dataset.automatic).value = target.value));
    if (!target.dataset.fill) return;
    for (const [name, value] of Object.entries(JSON.parse(target.dataset.fill))) field(name).value = value;
    field("name").focus();
  });
}

// While tasks are open, the page fetches itself again.
async function follow() {
  while ($("#live[data-live]")) {
    await new Promise((resolve) => setTimeout(resolve, 1000));
    const html = await fetch(location.href).then((response) => response.text(), () => "");
    const fresh = $("#live", new DOMParser().parseFromString(html, "text/html"));
    if (fresh && !fresh.isEqualNode($("#live"))) $("#live").replaceWith(fresh);
  }
}

addEventListener("click", ({ target, clientX }) => {
  if (target.dataset.post) busy(target, () => call("POST", target.dataset.post, {}).then(() => location.reload()));
  const overview = target.closest(".overview");
  if (overview) {
    const { left, width } = overview.getBoundingClientRect(), letters = overview.nextElementSibling;
    letters.scrollLeft = ((clientX - left) / width) * letters.scrollWidth - letters.clientWidth / 2;
  }
});
for (const form of document.querySelectorAll("[data-filters]")) {
  form.onchange = ({ target }) => target.matches("select") && form.requestSubmit();
  form.onformdata = ({ formData }) => [...formData].forEach(([name, value]) => value || formData.delete(name));
}
document.querySelectorAll("[data-task]").forEach(startsTasks);
document.querySelectorAll("#correction").forEach(corrects);
rememberSession();
follow();
