// @ts-check
// The choice of theme, and the header's links to the sections.

const THEME_KEY = "rocscope-theme";

/**
 * A browser may refuse a page its storage, as in a preview's sandbox. The theme is then not kept.
 * @param {(storage: Storage) => string | null | void} use
 * @returns {string | null}
 */
function withStorage(use) {
  try {
    return use(localStorage) ?? null;
  } catch {
    return null;
  }
}

/** Follows the system's theme, until the user chooses one. */
function startTheme() {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  let chosen = withStorage((storage) => storage.getItem(THEME_KEY));
  const apply = () => setTheme(chosen ? chosen === "dark" : prefersDark.matches);
  prefersDark.onchange = apply;
  byId("theme").onclick = () => {
    const theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
    chosen = theme;
    withStorage((storage) => storage.setItem(THEME_KEY, theme));
    apply();
  };
  apply();
}

/** Gives the header a link to each section that is shown. The address is left to the timeline. */
function listSections() {
  const links = [...document.querySelectorAll("section:not([hidden], #idle)")].map((section) => {
    const link = make("a", section.querySelector("h2")?.textContent ?? "");
    link.setAttribute("href", `#${section.id}`);
    link.onclick = (event) => {
      event.preventDefault();
      section.scrollIntoView();
    };
    return link;
  });
  if (byId("sections").textContent !== links.map((link) => link.textContent).join("")) {
    byId("sections").replaceChildren(...links);
  }
}

/** Forgets the canvases that have left the page. */
function forgetLostCanvases() {
  for (const canvas of PAINTERS.keys()) {
    if (canvas.isConnected) continue;
    PAINTERS.delete(canvas);
    RESIZES.unobserve(canvas);
  }
}

/** @type {(id: string) => HTMLCanvasElement} */
const canvasById = (id) => /** @type {HTMLCanvasElement} */ (byId(id));

/** @type {(count: number, noun: string, plural?: string) => string} */
const counted = (count, noun, plural = `${noun}s`) => `${integer(count)} ${count === 1 ? noun : plural}`;
