// The short form of the fault test, which meets each kind of fault once.
import { FAULTS } from './faults.mjs';
import { trial } from './trial.mjs';
import { test } from '../support/index.mjs';

const faults = Object.keys(FAULTS).length;

test(
  'under a mixed load and every kind of fault, nothing is lost and nothing happens twice',
  (context) => trial({ runs: 30 * faults, faults, seed: 1 }, (line) => context.diagnostic(line)),
  { timeout: 600_000 },
);
