// Fill the hidden fields of the forms that create a knowledge base with the browser's regional settings.

const format = new Intl.DateTimeFormat(navigator.language);
const partOrder = format.formatToParts().map(({ type }) => type[0]).join("").replaceAll("l", "");
const settings = {
  time_zone: format.resolvedOptions().timeZone,
  date_order: partOrder, // the server ignores a year-first order, which says nothing about 6/3/2024
  region: new Intl.Locale(navigator.language).region,
};

for (const [name, value] of Object.entries(settings)) {
  document.querySelectorAll(`input[type=hidden][name=${name}]`).forEach((input) => (input.value = value ?? ""));
}
