import handle from './handlers.ts';
import { serve } from './serve.ts';

await serve(handle);
