import { Piscina } from 'piscina';
import { serve } from './serve.ts';

// By default an idle thread ends at once. Piscina's performance notes advise keeping it, which is faster.
const pool = new Piscina({ filename: new URL('handlers.js', import.meta.url).href, idleTimeout: 60_000 });
await serve((work) => pool.run(work));
