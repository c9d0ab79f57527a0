// Writes the TypeScript client's generated files from the OpenAPI document. With --check, fails if they are stale.

import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { compile } from 'json-schema-to-typescript';
import { format, resolveConfig } from 'prettier';

/** @typedef {import('json-schema-to-typescript').JSONSchema} Schema */
/** @typedef {{ content: Record<string, { schema: Schema }> }} Body */
/**
 * @typedef {object} Operation
 * @property {string} verb
 * @property {string} operationId
 * @property {string} description
 * @property {{ name: string, in: string, required: boolean, description?: string, schema: Schema }[]} parameters
 * @property {Body} [requestBody]
 * @property {Record<string, Partial<Body>>} responses
 */

const JSON_TYPE = 'application/json';
const BANNER = '`npm run generate` writes this file from openapi/openapi.json.';

const fromRoot = (/** @type {string} */ path) => new URL(`../${path}`, import.meta.url);

/** @type {{ paths: Record<string, Record<string, Operation>>, components: { schemas: Record<string, Schema> } }} */
const { paths, components } = JSON.parse(readFileSync(fromRoot('openapi/openapi.json'), 'utf8'), (_, value) =>
  // A description beside a reference would make a numbered copy of the type.
  value?.$ref ? { $ref: value.$ref } : value,
);

/** @param {Operation} operation */
const resultOf = ({ responses }) => Object.values(responses).find(({ content }) => content?.[JSON_TYPE])?.content;

/** @param {Record<string, Schema>} properties */
const object = (properties, required = Object.keys(properties)) =>
  /** @type {Schema} */ ({ type: 'object', properties, required });

/**
 * JSON-RPC takes one object of what REST spreads over the path, the query and the body.
 * @param {Operation} operation
 */
function paramsOf({ parameters, requestBody }) {
  const named = parameters.filter((parameter) => parameter.in !== 'header');
  const inUrl = object(
    Object.fromEntries(
      named.map(({ name, schema, description }) => [name, schema.$ref ? schema : { ...schema, description }]),
    ),
    named.filter(({ required }) => required).map(({ name }) => name),
  );
  const body = requestBody?.content[JSON_TYPE].schema;
  if (!body) return inUrl;
  return named.length > 0 ? { allOf: [inUrl, body] } : body;
}

/** @param {Operation[]} methods */
function types(methods) {
  const entries = methods.map((method) => [
    method.operationId,
    {
      ...object({ params: paramsOf(method), result: resultOf(method)?.[JSON_TYPE].schema ?? {} }),
      description: method.description,
    },
  ]);
  const problem = { $ref: '#/components/schemas/Problem' };
  const schemas = Object.entries(components.schemas).map(([title, schema]) => [title, { ...schema, title }]);
  const root = object({ methods: { ...object(Object.fromEntries(entries)), title: 'Methods' }, problem });
  return compile({ ...root, components: { schemas: Object.fromEntries(schemas) } }, 'Api', {
    additionalProperties: false,
    bannerComment: `// The API's types. ${BANNER}`,
    format: false,
  });
}

/** @param {Operation[]} methods */
function repeats(methods) {
  const names = (/** @type {(method: Operation) => boolean} */ wanted) =>
    JSON.stringify(methods.filter(wanted).map(({ operationId }) => operationId));
  return `// Which methods are safe to call again. ${BANNER}

    export const READS = ${names(({ verb }) => verb === 'get')};

    export const KEYED = ${names(({ parameters }) => parameters.some(({ name }) => name === 'Idempotency-Key'))};`;
}

const methods = Object.values(paths)
  .flatMap((route) => Object.entries(route).map(([verb, operation]) => ({ ...operation, verb })))
  .filter(resultOf);

for (const [name, source] of Object.entries({ 'api.d.ts': await types(methods), 'repeats.js': repeats(methods) })) {
  const path = `clients/typescript/src/${name}`;
  const file = fromRoot(path);
  const current = await format(source, { ...(await resolveConfig(file)), filepath: name });
  if (!process.argv.includes('--check')) {
    writeFileSync(file, current);
  } else if (!existsSync(file) || readFileSync(file, 'utf8') !== current) {
    console.error(`${path} is stale: run \`npm run generate\``);
    process.exitCode = 1;
  }
}
