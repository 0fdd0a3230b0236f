// Keeps live pages fresh by fetching them again. Every page and form also works without it.
"use strict";
(() => {
  const EVERY_MS = 3000;
  const GIVE_UP_MS = 20000;
  const NOTICE_MS = 15000;
  const IDLE_MS = 8000;
  const FOCUSABLE = "a, button, input, select";
  const byId = (id) => document.getElementById(id);
  let live = true;
  let touchedAt = -Infinity;
  for (const name of ["pointermove", "pointerdown", "keydown"]) addEventListener(name, () => (touchedAt = performance.now()));

  // Replacing the page would throw away what the visitor is typing, selecting, pointing at or confirming.
  // A pointer that was only left somewhere must not freeze figures that say "Live".
  function busy() {
    const field = document.querySelector("main input:focus");
    if (!live || document.querySelector(":popover-open") || field?.value !== field?.defaultValue) return true;
    const engaged = document.querySelector("main form:has(input:not([type=hidden])):focus-within, main button:hover, .u-over:hover") || !getSelection().isCollapsed;
    return engaged && performance.now() - touchedAt < IDLE_MS;
  }

  // Every row's "Continue" reads the same, and only its form tells which it is.
  const identity = (element) =>
    element.href ??
    [element.name, element.form?.action, element.getAttribute("popovertarget"), ...(element.form ? new FormData(element.form) : [])].join();
  const alike = (wanted) => [...document.querySelectorAll(FOCUSABLE)].filter((each) => identity(each) === wanted);

  function settle() {
    for (const time of document.querySelectorAll("[data-clock]")) {
      time.textContent = new Date(time.dataset.clock * 1000).toLocaleTimeString();
    }
    const toggle = byId("live");
    if (toggle) {
      toggle.parentElement.hidden = false;
      toggle.onchange = () => (live = toggle.checked);
    }
    document.dispatchEvent(new Event("watchbill:drawn"));
  }

  function replace(next) {
    const focused = document.activeElement;
    const wanted = identity(focused);
    const place = alike(wanted).indexOf(focused);
    const scrolled = document.querySelector(".side nav").scrollLeft;
    const notice = byId("notice");
    if (notice && performance.now() < NOTICE_MS) next.querySelector("main").prepend(notice.cloneNode(true));
    const { scrollX, scrollY } = window;
    document.title = next.title;
    byId("frame").replaceWith(next.getElementById("frame"));
    settle();
    scrollTo(scrollX, scrollY);
    document.querySelector(".side nav").scrollLeft = scrolled;
    const same = byId(focused.id) ?? alike(wanted)[place];
    same?.focus({ preventScroll: true });
  }

  async function refresh() {
    const address = byId("frame").dataset.live;
    if (!address) return;
    if (!document.hidden && !busy()) {
      try {
        const response = await fetch(new URL(address, location.origin), { signal: AbortSignal.timeout(GIVE_UP_MS) });
        const next = new DOMParser().parseFromString(await response.text(), "text/html");
        const ours = next.getElementById("frame") !== null;
        if (ours && !busy()) replace(next);
        byId("stale").hidden = ours;
      } catch {
        byId("stale").hidden = false;
      }
    }
    setTimeout(refresh, EVERY_MS);
  }

  document.addEventListener("keydown", (event) => {
    const search = document.querySelector("input[type=search]");
    if (event.key === "/" && search && !event.target.matches("input, select")) {
      event.preventDefault();
      search.focus();
    }
  });

  // The notice of an action is not for a reload or a copied address to repeat.
  if (byId("notice")) history.replaceState(null, "", new URL(byId("notice").dataset.here, location.origin));
  // One request searches a bounded stretch of a list. This goes on to the next until something is found.
  if (byId("search-on")) location.replace(new URL(byId("search-on").getAttribute("href"), location.origin));
  const section = document.querySelector(".side [aria-current]");
  section?.parentElement.scrollTo({ left: section.offsetLeft - 100 });
  settle();
  setTimeout(refresh, EVERY_MS);
})();
