import { randomBytes } from 'node:crypto';

const DIGITS = 32;
const IDS_PER_DRAW = 128;
let drawn = '';

/** 128 random bits. They are drawn in bulk, since one draw costs as much as validating a call. */
export function newCallId(): string {
  if (!drawn) drawn = randomBytes((DIGITS / 2) * IDS_PER_DRAW).toString('hex');
  const id = `req_${drawn.slice(0, DIGITS)}`;
  drawn = drawn.slice(DIGITS);
  return id;
}
