// The soak loads this into the server. The inspector's collection is the only one on Node 20 that shrinks the heap.
import { Session } from 'node:inspector';
import process from 'node:process';

process.on('SIGUSR2', () => {
  const session = new Session();
  session.connect();
  session.post('HeapProfiler.collectGarbage');
});
