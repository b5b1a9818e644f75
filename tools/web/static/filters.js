// Turn the filter fields, and selections in the figures, into URLs.

import {highlightBird} from "../figures/figures.js";
import {defineActions} from "./commands.js";
import {changeParameters, navigateTo} from "./navigation.js";

const SITE_PARAMETERS = {from: "", to: "", period: "", hours: "", bird: ""}; // which mean nothing at another site

async function applyFilter(changes) {
  await navigateTo(changeParameters(changes), {keepsScroll: true});
}

let typedDateField = null; // a date that is being typed is applied when it is complete, not at each digit

async function applyField(field) {
  typedDateField = null;
  const {name, value} = field;
  if (!field.reportValidity() || value === (new URL(location.href).searchParams.get(name) ?? "")) return;
  await applyFilter({
    ...(name === "site" && SITE_PARAMETERS),
    ...(field.type === "date" && {period: ""}),
    [name]: value,
  });
}

document.addEventListener("change", ({target}) => {
  if (target.matches("form.filters *") && target !== typedDateField) applyField(target);
});
document.addEventListener("keydown", ({target, key}) => {
  if (!target.matches("form.filters [type=date]")) return;
  if (key === "Enter") applyField(target);
  else typedDateField = target;
});
document.addEventListener("focusout", ({target}) => target === typedDateField && applyField(target));
document.addEventListener("submit", event => event.target.matches(".filters") && event.preventDefault());

document.addEventListener("selectperiod", ({detail}) => applyFilter(detail));
document.addEventListener("selectbird", ({detail}) => applyFilter({bird: detail}));
document.addEventListener("selectsong", ({detail}) =>
  navigateTo(`/song?${new URLSearchParams({id: detail})}`),
);
document.addEventListener("pointerover", ({target, pointerType}) => {
  if (pointerType === "mouse" && !target.closest(".figure"))
    highlightBird(target.closest("[data-bird]")?.dataset.bird);
});

defineActions({"toggle-filters": () => document.body.classList.toggle("shows-filters")});
