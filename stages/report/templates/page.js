"use strict";
// Without this script, a gallery simply shows all its rows.
const FIRST = 8, MORE = 40;
const spelling = (text) => text.toLowerCase().replace(/[\s_]+/g, " ").trim();

for (const gallery of document.querySelectorAll(".gallery")) {
  const [filters, search, count, more] = [".filters", "input", "output", "button"].map((s) => gallery.querySelector(s));
  const menus = [...gallery.querySelectorAll("select")];
  const strips = [...gallery.querySelectorAll(".strip")].map((element) => ({
    element, tags: JSON.parse(element.dataset.tags), words: spelling(element.dataset.words),
  }));
  let limit = FIRST;

  const show = () => {
    const wanted = spelling(search ? search.value : "");
    let found = 0;
    for (const { element, tags, words } of strips) {
      const fits = words.includes(wanted) && menus.every((menu) => !menu.value || tags.includes(menu.value));
      found += fits;
      element.hidden = !fits || found > limit;
    }
    count.textContent = found ? `showing ${Math.min(found, limit)} of ${found}` : "nothing matches";
    more.hidden = found <= limit;
  };

  filters.addEventListener("input", () => { limit = FIRST; show(); });
  more.addEventListener("click", () => { limit += MORE; show(); });
  filters.hidden = false;
  show();
}
