// Loaded before the code of a workspace's `js` run.
import { createRequire } from 'node:module';
import { fetchThrough } from './fetch.ts';
import { requestHost } from './workspace-client.ts';

globalThis.fetch = (...args) => fetchThrough(requestHost, ...args);
// The code is an ES module, but instructions for models often use `require`.
globalThis.require = createRequire(`${process.cwd()}/`);
// These flags make Node read its code from standard input, so a forked child must not inherit them.
process.execArgv = [];
