import handle, { type Work } from './handlers.ts';

process.stdout.write(JSON.stringify(handle(JSON.parse(process.argv[2] ?? '') as Work)));
