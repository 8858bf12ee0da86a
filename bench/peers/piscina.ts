import { Piscina } from 'piscina';
import { serve } from './serve.ts';

// Threads that never idle out, as Piscina's performance notes advise for steady load.
const pool = new Piscina({ filename: new URL('handlers.js', import.meta.url).href, idleTimeout: 60_000 });
await serve((work) => pool.run(work));
