// Text that the user is writing.

/**
 * What stays in a box once `sent` has gone from it: whatever was typed while that was on its way.
 * @type {(written: string, sent: string) => string}
 */
export const unsent = (written, sent) => (written.startsWith(sent) ? written.slice(sent.length).trimStart() : written);
