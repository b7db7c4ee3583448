// A time axis: a slider over discrete stops, whose maximum means "no limit", and a field for an exact time.

const formatTime = (time) => time.replace("T", " ").replace(/\.\d+Z$/, "Z"); // without Z, an edited time is local

export class Slider {
  constructor(element, onChange) {
    [this.range, this.field] = element.querySelectorAll("input");
    this.unset = element.dataset.unset;
    this.stops = [];
    this.range.addEventListener("input", () => onChange(this.stops[this.range.value] ?? ""));
    this.field.addEventListener("change", () => onChange(this.field.value.trim()));
  }

  show(time, stops = this.stops) {
    this.stops = stops;
    this.range.max = stops.length;
    this.range.disabled = !stops.length;
    // ISO prefixes sort as text. "~" follows them all, so that a date takes the last stop inside it.
    const upperBound = `${time.replace(" ", "T")}~`;
    this.range.value = time ? Math.max(stops.findLastIndex((stop) => stop < upperBound), 0) : stops.length;
    this.field.value = stops.includes(time) ? formatTime(time) : time;
    this.range.ariaValueText = this.field.value || this.unset;
  }
}
