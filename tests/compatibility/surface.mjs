// What a program can rely on in the OpenAPI document, as lines. Run this file to add today's to `promised.txt`.
import fs from 'node:fs';

/** @import { Json } from '../support/types.js' */

const PROMISED = new URL('promised.txt', import.meta.url);

/** @returns {Json} */
export const readDocument = () =>
  JSON.parse(fs.readFileSync(new URL('../../openapi/openapi.json', import.meta.url), 'utf8'));

export const promised = () => fs.readFileSync(PROMISED, 'utf8').split('\n').filter(Boolean);

/**
 * The fields, types and values of a schema. A named schema within it has lines of its own.
 * @param {string} place
 * @param {Json} schema
 * @returns {string[]}
 */
function linesOf(place, schema) {
  if (!schema) return [];
  if (schema.$ref) return [`${place}: ${schema.$ref.split('/').pop()}`];
  const values = schema.enum ?? ('const' in schema ? [schema.const] : []);
  const types = values.length ? [] : [schema.type ?? []].flat().filter((type) => type !== 'null');
  const parts = [schema.oneOf, schema.anyOf, schema.allOf].flatMap((list) => list ?? []);
  return [
    ...[...types, ...values.map((/** @type {unknown} */ value) => JSON.stringify(value))].map(
      (it) => `${place}: ${it}`,
    ),
    ...parts.flatMap((part) => linesOf(place, part)),
    ...linesOf(`${place}[]`, schema.items),
    ...Object.entries(schema.properties ?? {}).flatMap(([name, field]) => {
      const lines = linesOf(`${place}.${name}`, field);
      return lines.length ? lines : [`${place}.${name}`];
    }),
  ];
}

/** @type {(route: string, operation: Json) => string[]} */
function linesOfOperation(route, { operationId: id, parameters = [], requestBody, responses }) {
  /** @type {(place: string, body: Json) => string[]} */
  const ofBody = (place, body) =>
    Object.entries(body?.content ?? {}).flatMap(([media, { schema }]) => linesOf(`${place} ${media}`, schema));
  return [
    `${id} is ${route}`,
    ...parameters.flatMap((/** @type {Json} */ it) => linesOf(`${id} ${it.in} ${it.name}`, it.schema)),
    ...ofBody(`${id} takes`, requestBody),
    ...Object.entries(responses).flatMap(([status, body]) => ofBody(`${id} gives ${status}`, body)),
  ];
}

/** @type {(document: Json) => Set<string>} */
export function surfaceOf({ paths, components }) {
  const operations = Object.entries(paths).flatMap(([path, verbs]) =>
    Object.entries(verbs).flatMap(([verb, it]) => linesOfOperation(`${verb.toUpperCase()} ${path}`, it)),
  );
  return new Set([...operations, ...Object.entries(components.schemas).flatMap(([name, it]) => linesOf(name, it))]);
}

if (process.argv[1] === import.meta.filename) {
  const lines = new Set([...promised(), ...surfaceOf(readDocument())]);
  fs.writeFileSync(PROMISED, [...lines].sort().join('\n') + '\n');
}
