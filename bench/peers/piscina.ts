import { Piscina } from 'piscina';
import { serve } from './serve.ts';

// By default an idle thread ends at once. Piscina's performance notes advise keeping it, which is faster.
const tuning = process.argv.includes('--defaults') ? {} : { idleTimeout: 60_000 };
const pool = new Piscina({ filename: new URL('handlers.js', import.meta.url).href, ...tuning });
await serve((work) => pool.run(work));
