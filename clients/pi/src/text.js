// Text on its way to the user's terminal.
import { stripVTControlCharacters } from 'node:util';

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Spells out what a terminal would act on, so that nothing is hidden from someone who is asked to approve it.
 * @param {string} text
 */
export const visible = (text) =>
  text.replace(
    /(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

/** @param {string} text */
export const plain = (text) => stripVTControlCharacters(text).replace(/(?![\n\t])\p{Cc}/gu, '');

/**
 * @param {string} text
 * @param {number} width
 */
export function oneLine(text, width) {
  const chars = [...plain(text).replace(/\s+/g, ' ').trim()];
  return chars.length > width ? `${chars.slice(0, width - 1).join('')}…` : chars.join('');
}

/** @param {import('../../typescript/src/index.js').Run} run */
export const nameOf = ({ alias, handle, agent }) => (handle ? `@${alias ?? handle}` : agent);
