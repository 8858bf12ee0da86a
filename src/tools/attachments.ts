import { TOOL_LIMITS } from './limits.ts';

/** A file that is sent to the model together with a tool's result. */
export interface Attachment {
  path: string;
  bytes: Buffer;
  /** Set if providers accept the file as an image. */
  imageType?: ImageType;
}

export type ImageType = keyof typeof SIGNATURES;

/** The formats that providers accept, by the first bytes of a file in hex. */
const SIGNATURES = {
  'image/png': /^89504e47/,
  'image/jpeg': /^ffd8ff/,
  'image/gif': /^474946383[79]61/,
  'image/webp': /^52494646.{8}57454250/,
};

/** The type comes from the content, because a provider rejects the whole request if an image is mislabelled. */
export function attachmentOf(path: string, bytes: Buffer): Attachment {
  const head = bytes.toString('hex', 0, 12);
  const type = (Object.keys(SIGNATURES) as ImageType[]).find((each) => SIGNATURES[each].test(head));
  const fits =
    bytes.length <= TOOL_LIMITS.imageBytes &&
    (type !== 'image/png' || pngSide(bytes) <= TOOL_LIMITS.imageSide);
  return { path, bytes, imageType: fits ? type : undefined };
}

/** The longer side, in pixels. A screenshot of a whole page can be small in bytes and still too tall. */
function pngSide(bytes: Buffer): number {
  const hasHeader = bytes.length >= 24 && bytes.toString('latin1', 12, 16) === 'IHDR';
  return hasHeader ? Math.max(bytes.readUInt32BE(16), bytes.readUInt32BE(20)) : 0;
}
