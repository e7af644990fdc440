
// Numbers and times as text. None of these rounds something to nothing, or a part to the whole.

const count = (number) => number.toLocaleString("en", { notation: number < 1e5 ? "standard" : "compact" });
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const words = (name) => name.replaceAll("_", " ");
const moment = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });

function percent(part, whole) {
  if (!whole) return "–";
  const rounded = Math.round((1000 * part) / whole) / 10;
  if (rounded === 0 && part > 0) return "<0.1%";
  return rounded === 100 && part < whole ? ">99.9%" : `${rounded}%`;
}

function dollars(usd) {
  if (usd === null) return "unpriced";
  if (usd > 0 && usd < 0.0001) return "<$0.0001";
  const digits = usd > 0 && usd < 0.1 ? 4 : 2;
  return `$${usd.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

// A sum leaves out the calls that have no price, so it must say that there were some.
function spending(usd, unpriced) {
  if (!unpriced) return dollars(usd);
  return usd ? `${dollars(usd)} + ${count(unpriced)} unpriced` : "unpriced";
}

function duration(ms) {
  const [size, unit] = [[864e5, "d"], [36e5, "h"], [6e4, "min"], [1e3, "s"]].find(([size]) => ms >= size) ?? [1, "ms"];
  return `${Math.round((10 * ms) / size) / 10} ${unit}`;
}
