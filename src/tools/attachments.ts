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
    type && bytes.length <= TOOL_LIMITS.imageBytes && longerSide(type, bytes) <= TOOL_LIMITS.imageSide;
  return { path, bytes, imageType: fits ? type : undefined };
}

/** In pixels. A screenshot of a whole page can be small in bytes and still too tall. */
function longerSide(type: ImageType, bytes: Buffer): number {
  try {
    return Math.max(...DIMENSIONS[type](bytes));
  } catch {
    return Infinity; // The file ends inside its header.
  }
}

const DIMENSIONS: Record<ImageType, (bytes: Buffer) => number[]> = {
  'image/png': (bytes) => [bytes.readUInt32BE(16), bytes.readUInt32BE(20)],
  'image/gif': (bytes) => [bytes.readUInt16LE(6), bytes.readUInt16LE(8)],
  'image/jpeg': (bytes) => {
    const isFrameHeader = (marker: number): boolean =>
      marker >> 4 === 0xc && ![0xc4, 0xc8, 0xcc].includes(marker);
    let at = 2;
    // A marker can be padded with 0xff. Its segment starts with its length.
    while (!isFrameHeader(bytes.readUInt8(at + 1)))
      at += bytes[at + 1] === 0xff ? 1 : 2 + bytes.readUInt16BE(at + 2);
    return [bytes.readUInt16BE(at + 5), bytes.readUInt16BE(at + 7)];
  },
  'image/webp': (bytes) => {
    const chunk = bytes.toString('latin1', 12, 16);
    if (chunk === 'VP8X') return [bytes.readUIntLE(24, 3) + 1, bytes.readUIntLE(27, 3) + 1];
    if (chunk === 'VP8L') return [0, 14].map((shift) => ((bytes.readUInt32LE(21) >>> shift) & 0x3fff) + 1);
    return [26, 28].map((at) => bytes.readUInt16LE(at) & 0x3fff);
  },
};
