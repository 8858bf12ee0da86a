// V8 rejects Node's built-in code cache while any flag differs from its default, and compiling Node's own modules
// again is a sixth of a worker's start. The heap keeps the limit that it was created with, so the flag can be reset.
import { setFlagsFromString } from 'node:v8';

setFlagsFromString('--max-heap-size=0');
