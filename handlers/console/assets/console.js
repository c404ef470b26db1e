"use strict";

// The server renders everything. Parts with a data-live interval, in milliseconds,
// are kept current by fetching the page again and swapping those that changed.
const rendered = new Map();
const liveParts = () => [...document.querySelectorAll("[data-live]")];

function localTimes(root) {
  const style = { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
  const format = new Intl.DateTimeFormat(undefined, style);
  for (const time of root.querySelectorAll("time")) time.textContent = format.format(new Date(time.dateTime));
}

// Swapping must not cost the reader their focus, selection or place.
function swap(old, fresh) {
  const selection = getSelection();
  if (rendered.get(old.id) === fresh.outerHTML || (!selection.isCollapsed && old.contains(selection.anchorNode))) return;
  rendered.set(old.id, fresh.outerHTML);
  const focused = [...old.querySelectorAll("a, button")].find((control) => control === document.activeElement);
  const scrolled = [...old.querySelectorAll(".scroll, pre")].map((box) => [box.scrollLeft, box.scrollTop]);
  localTimes(fresh);
  old.replaceWith(fresh);
  fresh.querySelectorAll(".scroll, pre").forEach((box, i) => scrolled[i]?.some(Boolean) && box.scrollTo(...scrolled[i]));
  const twin = focused && [...fresh.querySelectorAll("a, button")].find((control) => control.isEqualNode(focused));
  twin?.focus({ preventScroll: true });
}

async function keepCurrent() {
  for (let spent = 0; ; ) {
    const intervals = liveParts().map((part) => Number(part.dataset.live)).filter(Boolean);
    if (intervals.length === 0) return;
    await new Promise((wake) => setTimeout(wake, Math.max(Math.min(...intervals), 3 * spent)));
    if (document.hidden) continue;
    const began = performance.now();
    const text = await fetch(location.href).then((answer) => (answer.ok ? answer.text() : null)).catch(() => null);
    document.getElementById("stale").hidden = text !== null;
    const page = new DOMParser().parseFromString(text ?? "", "text/html");
    for (const old of liveParts()) {
      const fresh = page.getElementById(old.id);
      if (fresh) swap(old, fresh);
    }
    spent = Math.min(performance.now() - began, 5000);
  }
}

// The editor's gutter numbers the lines and marks those with a mistake.
function numberLines(editor) {
  const text = editor.querySelector("textarea");
  const wrong = [...document.querySelectorAll(".problems li")].map((item) => Number(/\bline (\d+)/.exec(item.textContent)?.[1]));
  const draw = () => {
    const count = text.value.split("\n").length;
    text.rows = Math.max(count + 1, 14);
    editor.querySelector(".gutter").textContent = Array.from({ length: count }, (_, i) => (wrong.includes(i + 1) ? "✕ " : "") + (i + 1)).join("\n");
  };
  text.addEventListener("input", draw);
  draw();
}

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
// A form counts once, so a page that Back brings out of the cache needs fresh ones.
addEventListener("pageshow", (event) => event.persisted && document.querySelector("[name=once]") && location.reload());
for (const part of liveParts()) rendered.set(part.id, part.outerHTML);
localTimes(document);
document.querySelectorAll(".editor").forEach(numberLines);
keepCurrent();
