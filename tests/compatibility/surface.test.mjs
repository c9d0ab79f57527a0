// Nothing that a program may rely on leaves the API.
import assert from 'node:assert/strict';
import test from 'node:test';
import { promised, readDocument, surfaceOf } from './surface.mjs';

const missingFrom = (document) => {
  const surface = surfaceOf(document);
  return promised().filter((line) => !surface.has(line));
};

test('every operation, field and event that was promised is still in the OpenAPI document', () => {
  assert.deepEqual(missingFrom(readDocument()), []);
});

test('all that the document offers is promised', () => {
  const known = new Set(promised());
  const added = [...surfaceOf(readDocument())].filter((line) => !known.has(line));
  assert.deepEqual(added, [], `run \`npm run promise\` to promise:\n${added.join('\n')}`);
});

test('the loss of an operation, a field or an event is noticed', () => {
  const losses = {
    'runs.steer is POST /v1/runs/{run}/steer': ({ paths }) => delete paths['/v1/runs/{run}/steer'],
    'Usage.total: integer': ({ components }) => delete components.schemas.Usage.properties.total,
    'Event: RunCreatedEvent': ({ components }) => components.schemas.Event.oneOf.shift(),
  };
  for (const [line, lose] of Object.entries(losses)) {
    const document = readDocument();
    lose(document);
    assert.ok(missingFrom(document).includes(line), line);
  }
});
