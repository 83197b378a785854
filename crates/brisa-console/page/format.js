// Numbers and times, as people read them.

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const full = new Intl.NumberFormat('en', { maximumFractionDigits: 3 });

export const brief = number => compact.format(number);
export const exact = number => full.format(number);
export const percent = share => `${Math.round(share * 100)}%`;
export const counted = (count, what) => `${count < 10000 ? exact(count) : brief(count)} ${what}${count === 1 ? '' : 's'}`;
export const total = (items, field) => items.reduce((sum, item) => sum + item[field], 0);

export function bytes(count) {
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), 3);
  return `${Number((count / 1024 ** power).toPrecision(3))} ${['B', 'KiB', 'MiB', 'GiB'][power]}`;
}

export function duration(seconds) {
  if (seconds < 0.9995) return `${Number((seconds * 1000).toPrecision(2))} ms`;
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const [large, small] = seconds < 3600 ? [[60, 'min'], [1, 's']]
    : seconds < 86400 ? [[3600, 'h'], [60, 'min']]
    : [[86400, 'd'], [3600, 'h']];
  return `${Math.floor(seconds / large[0])} ${large[1]} ${Math.floor((seconds % large[0]) / small[0])} ${small[1]}`;
}

// In UTC, as Brisa writes times. `span` is how many milliseconds the times beside it cover.
export function clock(time, span = 0) {
  const text = new Date(time).toISOString();
  if (span > 7 * 864e5) return text.slice(0, 10);
  return span > 864e5 ? text.slice(5, 16).replace('T', ' ') : text.slice(11, 19);
}
