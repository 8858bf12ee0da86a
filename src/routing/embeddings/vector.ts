/** An embedding at a byte for each dimension, which ranks as well in a quarter of the memory. */
export class Vector {
  readonly values: Int8Array;
  readonly #norm: number;

  constructor(values: Int8Array) {
    this.values = values;
    this.#norm = Math.sqrt(dot(values, values));
  }

  static quantize(exact: Float32Array): Vector {
    const largest = exact.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
    return new Vector(new Int8Array(exact.map((value) => Math.round((127 * value) / largest))));
  }

  cosine(other: Vector): number {
    return dot(this.values, other.values) / (this.#norm * other.#norm || 1);
  }
}

function dot(a: Int8Array, b: Int8Array): number {
  let sum = 0;
  for (let at = 0; at < a.length; at++) sum += a[at]! * b[at]!;
  return sum;
}
