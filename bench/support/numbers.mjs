// Summing figures up, and showing them.

/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** @param {number[]} numbers */
export function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** @param {number} number */
export const rounded = (number) => number.toLocaleString('en', { maximumSignificantDigits: 3 });

/** @param {number} count */
export const counted = (count) => count.toLocaleString('en');

/**
 * A Markdown table, padded so that it also reads well in a terminal.
 * @param {string[][]} rows The first is the heading.
 */
export function table(rows) {
  const widths = rows[0].map((_, column) => Math.max(3, ...rows.map((row) => row[column].length)));
  return rows
    .toSpliced(
      1,
      0,
      widths.map((width) => '-'.repeat(width)),
    )
    .map((row) => `| ${row.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`)
    .join('\n');
}
