// A large repository, and the turns of a task in it.
import { commitAll, git, scratch, writeFiles } from '../../tests/support/files.mjs';

/** @import { Json } from '../../tests/support/types.js' */

export const WORK_TURNS = 30;
const MARK = '// Edits go here.';

/** @param {number} number */
const pathOf = (number) => `package-${Math.floor(number / 1000)}/module-${Math.floor(number / 20) % 50}/f${number}.js`;

/** @param {number} number */
const sourceOf = (number) =>
  `${MARK}\n${Array.from({ length: 40 }, (_, line) => `export const value_${number}_${line} = compute(${line}, 'text');\n`).join('')}`;

/**
 * A new git repository with `count` committed files of 2 KB, 20 to a folder.
 * @param {number} count
 */
export function repository(count) {
  const cwd = scratch({ '.gitignore': 'node_modules/\n*.log\n' });
  for (let number = 0; number < count; number += 1) writeFiles(cwd, { [pathOf(number)]: sourceOf(number) });
  git(cwd, 'init', '-q', '-b', 'main');
  // Otherwise git would pack the objects in the background, during the measurement.
  git(cwd, 'config', 'gc.auto', '0');
  commitAll(cwd);
  return cwd;
}

/**
 * The required arguments of `schema`, each from the first of `values` whose key its name matches.
 * @type {(schema: Json, values: Record<string, string>) => Json}
 */
const argumentsFor = ({ required, properties }, values) =>
  Object.fromEntries(
    required.map((/** @type {string} */ name) => [
      name,
      properties[name].type === 'array'
        ? [argumentsFor(properties[name].items, values)]
        : Object.entries(values).find(([key]) => name.toLowerCase().includes(key))?.[1],
    ]),
  );

/**
 * The call of a task's next turn, or none at its end. Ten times over, it reads a file, edits it, and checks the edit with
 * a command. The contenders name their tools' arguments differently.
 * @param {{ cwd: string, task: string, step: number, result: string, tools: Json[] }} turn `result` is the last call's.
 */
export function workOn({ cwd, task, step, result, tools }) {
  const [round, kind] = [Math.floor(step / 3), step % 3];
  const expected = [round ? `${task} was here` : '', MARK, ''][kind];
  if (!result.includes(expected)) throw new Error(`turn ${step} of task ${task} failed: ${result}`);
  if (step === WORK_TURNS) return undefined;

  const [name, path] = [['read', 'edit', 'bash'][kind], `${cwd}/${pathOf(round * 21)}`];
  const values = {
    path,
    old: MARK,
    new: `${MARK}\n// Task ${task} was here.`,
    command: `grep 'Task ${task} ' ${path}`,
    description: 'Check the edit',
  };
  return { name, args: argumentsFor(tools.find((tool) => tool.function.name === name).function.parameters, values) };
}
