// The OpenAPI document against the types that it is made from.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { root, test } from '../support/index.mjs';

const read = (file) => fs.readFileSync(`${root}${file}`, 'utf8');

/** Each field that is left out while it is empty, with the name of its type. */
function omittedIn(source) {
  const fields = source.matchAll(/skip_serializing_if.*\n(?:\s*(?:#\[|\/\/).*\n)*\s*(?:pub )?(\w+):/g);
  const typeAt = (index) => Array.from(source.slice(0, index).matchAll(/(?:struct|enum) (\w+)/g)).at(-1)[1];
  return Array.from(fields, ({ 1: field, index }) => ({ type: typeAt(index), field }));
}

test('no field that an answer may leave out is required by its schema', async () => {
  const { schemas } = JSON.parse(read('openapi/openapi.json')).components;
  const sources = fs.readdirSync(`${root}api/src`).filter((name) => name.endsWith('.rs'));
  const omitted = sources.flatMap((name) => omittedIn(read(`api/src/${name}`))).filter(({ type }) => schemas[type]);
  assert.ok(omitted.some(({ type }) => type === 'Worktree'));
  assert.deepEqual(
    omitted.filter(({ type, field }) => schemas[type].required?.includes(field)),
    [],
    'give each `#[schema(nullable = false)]`',
  );
});
