// The manual holds together: its links lead somewhere, and the README leads to every page.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { root, test } from '../support/index.mjs';

const readme = path.join(root, 'README.md');
const pages = fs
  .readdirSync(path.join(root, 'docs'))
  .filter((name) => name.endsWith('.md'))
  .map((name) => path.join(root, 'docs', name));

const foldersIn = (parent) => fs.readdirSync(path.join(root, parent)).map((name) => path.join(parent, name));

/** The READMEs beside the code. */
const notes = ['.', 'clients', 'crates', 'tests']
  .flatMap(foldersIn)
  .map((folder) => path.join(root, folder, 'README.md'))
  .filter((file) => fs.existsSync(file));

const prose = (page) => fs.readFileSync(page, 'utf8').replace(/^```[^]*?^```/gm, '');

/** As GitHub makes them from headings. */
const anchors = (page) =>
  [...prose(page).matchAll(/^#+ (.+)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

const links = (page) =>
  [...prose(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, file, anchor]) => ({
    file: file ? path.resolve(path.dirname(page), file) : page,
    anchor,
  }));

test('every link in the manual leads to a file and a heading that exist', () => {
  const broken = [readme, path.join(root, 'CHANGELOG.md'), ...pages, ...notes].flatMap((page) =>
    links(page)
      .filter(({ file, anchor }) => !fs.existsSync(file) || (anchor && !anchors(file).includes(anchor)))
      .map((link) => ({ page, ...link })),
  );
  assert.deepEqual(broken, []);
});

test('the README links to every page', () => {
  const linked = links(readme).map(({ file }) => file);
  assert.deepEqual(
    pages.filter((page) => !linked.includes(page)),
    [],
  );
});
