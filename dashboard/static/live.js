// Keeps live pages fresh by fetching them again. Every page and form also works without it.
"use strict";
(() => {
  const EVERY_MS = 3000;
  const GIVE_UP_MS = 20000;
  const NOTICE_MS = 15000;
  const IDLE_MS = 8000;
  const STALE_MS = 12000;
  const FOCUSABLE = "a, button, input, select";
  const WHY_OLD = {
    down: "The dashboard does not answer",
    slow: "The next refresh has not come yet",
    "sign-in": "Your sign-in has ended",
    dialog: "The page does not refresh while a dialog is open",
    use: "The page does not refresh while you type, select or point",
    off: "The refresh is switched off",
  };
  const byId = (id) => document.getElementById(id);
  let live = true;
  let fault = null; // why the last refresh failed
  let drawnAt = Date.now(); // by the wall clock, which goes on while a laptop sleeps
  let touchedAt = -Infinity;
  for (const name of ["pointermove", "pointerdown", "keydown"]) addEventListener(name, () => (touchedAt = performance.now()));

  // Replacing the page would throw away what the visitor is typing, selecting, pointing at or confirming.
  // A pointer that was only left somewhere must not freeze figures that say "Live".
  function heldBy() {
    const field = document.querySelector("main input:focus, .side input[type=search]:focus");
    if (!live) return "off";
    if (document.querySelector(":popover-open")) return "dialog";
    if (field?.value !== field?.defaultValue) return "use";
    const engaged = document.querySelector("main form:has(input:not([type=hidden])):focus-within, main button:hover, .u-over:hover") || !getSelection().isCollapsed;
    return engaged && performance.now() - touchedAt < IDLE_MS ? "use" : null;
  }

  function showFreshness() {
    if (!byId("frame").dataset.live) return;
    const held = heldBy();
    const reason = fault ?? (Date.now() - drawnAt > STALE_MS ? held ?? "slow" : null);
    const banner = byId("stale");
    banner.hidden = !reason;
    banner.classList.toggle("bad", Boolean(fault));
    const words = reason ? `${WHY_OLD[reason]}, so these figures are old. They are from ${new Date(drawnAt).toLocaleTimeString()}. ` : "";
    if ((banner.firstChild?.data ?? "") !== words) {
      const again = Object.assign(document.createElement("a"), { href: new URL(byId("frame").dataset.live, location.origin), textContent: "Sign in again" });
      banner.replaceChildren(words, ...(reason === "sign-in" ? [again] : []));
    }
    byId("live-state").textContent = fault ? "Not updating" : reason || held === "off" || held === "dialog" ? "On hold" : "Live";
  }

  // Every row's "Continue" reads the same, and only its form tells which it is.
  const identity = (element) =>
    element.href ??
    [element.name, element.form?.action, element.getAttribute("popovertarget"), ...(element.form ? new FormData(element.form) : [])].join();
  const alike = (wanted) => [...document.querySelectorAll(FOCUSABLE)].filter((each) => identity(each) === wanted);

  function settle() {
    for (const time of document.querySelectorAll("[data-clock]")) {
      const at = new Date(time.dataset.clock * 1000);
      time.textContent = "day" in time.dataset ? at.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" }) : at.toLocaleTimeString();
    }
    const toggle = byId("live");
    if (toggle) {
      toggle.parentElement.hidden = false;
      toggle.onchange = () => {
        live = toggle.checked;
        showFreshness();
      };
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
    drawnAt = Date.now();
    settle();
    scrollTo(scrollX, scrollY);
    document.querySelector(".side nav").scrollLeft = scrolled;
    const same = byId(focused.id) ?? alike(wanted)[place];
    same?.focus({ preventScroll: true });
  }

  async function refresh() {
    const address = byId("frame").dataset.live;
    if (!address) return;
    if (!document.hidden && !heldBy()) {
      try {
        // A redirect can only be to a login page, which may be on a site that we cannot read.
        const response = await fetch(new URL(address, location.origin), { redirect: "manual", signal: AbortSignal.timeout(GIVE_UP_MS) });
        const next = new DOMParser().parseFromString(await response.text(), "text/html");
        const signedOut = response.type === "opaqueredirect" || [401, 403].includes(response.status);
        fault = signedOut ? "sign-in" : next.getElementById("frame") ? null : "down";
        // An old password that is sent again and again would count as guessing.
        if (response.status === 401) return showFreshness();
        if (!fault && !heldBy()) replace(next);
      } catch {
        fault = "down";
      }
    }
    showFreshness();
    setTimeout(refresh, EVERY_MS);
  }

  // One click is one order. The second of a double click may even land on the next page, on another job's button.
  let sent = null;
  addEventListener("click", (event) => event.detail > 1 && event.target.closest("button[popovertarget], form[method=post] button") && event.preventDefault(), true);
  addEventListener("submit", (event) => {
    if (event.target.method !== "post") return;
    if (sent?.form === event.target && Date.now() - sent.at < GIVE_UP_MS) event.preventDefault();
    else sent = { form: event.target, at: Date.now() };
  });
  addEventListener("pageshow", () => (sent = null));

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
  setInterval(showFreshness, 1000);
})();
