import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';

interface Box {
  /** `bend` is a point on an edge that passes a row. It keeps the edge clear of the row's boxes. */
  shape: 'terminal' | 'step' | 'loop' | 'decision' | 'bend';
  lines: string[];
  sources: { box: Box; label?: string; dashed: boolean }[];
  row: number;
  x: number;
  y: number;
  width: number;
  height: number;
}

const SHAPES: Record<string, Box['shape']> = { '([': 'terminal', '[': 'step', '[[': 'loop', '{': 'decision' };
const [CHAR_WIDTH, LINE_HEIGHT, COLUMN_GAP, ROW_GAP] = [7.3, 17, 28, 40];
/** One line of a box. It ends at a space if it can. */
const LINE = /\S.{0,37}(?=\s|$)|\S.{0,37}/gu;

/** Draws the Mermaid flowchart that the service writes for a workflow. Mermaid itself is many times the console's size. */
export function Diagram({ mermaid }: { mermaid: string }): VNode {
  const boxes = useMemo(() => layOut(parse(mermaid)), [mermaid]);
  const width = Math.max(...boxes.map((box) => Math.abs(box.x) * 2 + box.width)) + 4;
  const height = Math.max(...boxes.map((box) => box.y + box.height)) + 4;
  const steps = boxes.flatMap(({ lines }) => lines).join(', ');
  return (
    <div class="diagram" tabIndex={0} role="img" aria-label={`Workflow: ${steps}`}>
      <svg width={width} height={height} viewBox={`${-width / 2} -2 ${width} ${height}`}>
        <marker id="arrow" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="6" markerHeight="6" orient="auto">
          <path d="M0 0 8 4 0 8z" />
        </marker>
        {boxes.map((box) => box.sources.map((source) => <Edge {...source} to={box} />))}
        {boxes
          .filter(({ shape }) => shape !== 'bend')
          .map(({ shape, lines, x, y, width, height }) => (
            <g class={shape}>
              <rect
                x={x - width / 2}
                y={y}
                width={width}
                height={height}
                rx={shape === 'terminal' ? height / 2 : 7}
              />
              {lines.map((line, index) => (
                <text x={x} y={y + 22 + index * LINE_HEIGHT}>
                  {line}
                </text>
              ))}
            </g>
          ))}
      </svg>
    </div>
  );
}

function Edge({ box: from, to, label, dashed }: Box['sources'][number] & { to: Box }): VNode {
  const top = from.y + from.height;
  const middle = to.y - ROW_GAP / 2;
  const end = to.shape === 'bend' ? to.y + to.height : to.y;
  return (
    <g class="edge">
      <path
        d={`M${from.x} ${top}V${to.y - ROW_GAP}C${from.x} ${middle} ${to.x} ${middle} ${to.x} ${to.y - 6}V${end}`}
        stroke-dasharray={dashed ? '4 4' : undefined}
        marker-end={to.shape === 'bend' ? undefined : 'url(#arrow)'}
      />
      <text x={(from.x + to.x) / 2} y={middle + 2}>
        {label}
      </text>
    </g>
  );
}

/** Each node is declared after the nodes that lead to it, and is followed by its incoming edges. */
function parse(mermaid: string): Box[] {
  const boxes = new Map<string, Box>();
  for (const line of mermaid.split('\n')) {
    const [, name, bracket = '', text = ''] = /^ *(n\d+)([([{]+)"(.*)"/s.exec(line) ?? [];
    const decode = (label: string): string =>
      label.replace(/#(\d+);/g, (_match, code) => String.fromCharCode(Number(code)));
    if (name)
      boxes.set(
        name,
        newBox(
          SHAPES[bracket] ?? 'step',
          text.split('<br>').flatMap((label) => decode(label).match(LINE) ?? []),
        ),
      );
    const [, from = '', arrow, label, to = ''] =
      /^ *(n\d+) (-->|-\.->)(?:\|(\w+)\|)? (n\d+)$/.exec(line) ?? [];
    const [source, target] = [boxes.get(from), boxes.get(to)];
    if (!source || !target) continue;
    target.sources.push({ box: source, label, dashed: arrow !== '-->' });
    target.row = Math.max(target.row, source.row + 1);
  }
  return [...boxes.values()];
}

function newBox(shape: Box['shape'], lines: string[]): Box {
  // Characters beyond Latin scripts are mostly twice as wide.
  const chars = Math.max(0, ...lines.map((line) => line.replace(/[\u2e80-\uffff]/g, '..').length));
  return {
    shape,
    lines,
    sources: [],
    row: 0,
    x: 0,
    y: 0,
    width: chars * CHAR_WIDTH + 28,
    height: lines.length * LINE_HEIGHT + 18,
  };
}

function layOut(boxes: Box[]): Box[] {
  const rows: Box[][] = [];
  for (const box of boxes) {
    (rows[box.row] ??= []).push(box);
    box.sources = box.sources.map((source) => {
      for (let row = source.box.row + 1; row < box.row; row++) {
        const bend = { ...newBox('bend', []), row, sources: [source] };
        rows[row]!.push(bend);
        source = { box: bend, dashed: source.dashed };
      }
      return source;
    });
  }
  let y = 0;
  for (const row of rows) {
    const meanSourceX = ({ sources }: Box): number =>
      sources.reduce((sum, { box }) => sum + box.x / sources.length, 0);
    const height = Math.max(...row.map((box) => box.height));
    let x = -row.reduce((sum, box) => sum + box.width + COLUMN_GAP, -COLUMN_GAP) / 2;
    for (const box of row.sort((a, b) => meanSourceX(a) - meanSourceX(b))) {
      Object.assign(box, { x: x + box.width / 2, y }, box.shape === 'bend' && { height });
      x += box.width + COLUMN_GAP;
    }
    y += height + ROW_GAP;
  }
  return rows.flat();
}
