import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import { useEvent } from '../hooks.ts';

interface ChartProps {
  /** What the chart shows, for a screen reader. */
  description: string;
  kind: 'bars' | 'lines';
  times: string[];
  /** `color` names a CSS variable. */
  series: { label: string; color: string; values: (number | null)[] }[];
  format: (value: number) => string;
}

const HEIGHT = 190;
const WHOLE_STEPS = [0, 1, 2, 3, 4, 5, 6, 7, 8].flatMap((power) =>
  [1, 2, 5].map((digit) => digit * 10 ** power),
);

export function Chart(props: ChartProps): VNode {
  const container = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | undefined>(undefined);
  const [theme, setTheme] = useState(document.documentElement.dataset.theme);
  useEvent(window, 'themechange', () => setTheme(document.documentElement.dataset.theme));
  const data: uPlot.AlignedData = [
    props.times.map((at) => Date.parse(at) / 1000),
    ...props.series.map(({ values }) => values),
  ];

  useEffect(() => {
    const element = container.current!;
    const created = (plot.current = new uPlot(optionsFor(props, element), data, element));
    const observer = new ResizeObserver(() =>
      created.setSize({ width: element.clientWidth, height: HEIGHT }),
    );
    observer.observe(element);
    return () => {
      observer.disconnect();
      created.destroy();
    };
  }, [theme]);
  useEffect(() => plot.current?.setData(data), [props]);
  return <div class="chart" ref={container} role="img" aria-label={props.description} />;
}

function optionsFor({ kind, series, format }: ChartProps, element: HTMLElement): uPlot.Options {
  const style = getComputedStyle(element);
  const color = (name: string): string => style.getPropertyValue(`--${name}`);
  const axis = { stroke: color('muted'), font: `11px ${style.fontFamily}`, ticks: { show: false } };
  const timeText = (seconds: number, options: Intl.DateTimeFormatOptions): string =>
    new Date(seconds * 1000).toLocaleString(undefined, options);
  const [clock, day] = [
    { hour: 'numeric', minute: '2-digit' },
    { month: 'short', day: 'numeric' },
  ] as const;
  const isBars = kind === 'bars';
  return {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [10, 20, 0, 0],
    cursor: { y: false, drag: { x: false } },
    // The margin keeps the first and last bars whole.
    scales: {
      x: { range: (_plot, min, max) => [min - (max - min) / 50, max + (max - min) / 50] },
      y: { range: (_plot, _min, max) => [0, (max || 1) * 1.1] },
    },
    axes: [
      {
        ...axis,
        size: 28,
        space: 80,
        grid: { show: false },
        values: (_plot, ticks, _axis, _space, step) =>
          ticks.map((tick) => timeText(tick, step < 86_400 ? clock : day)),
      },
      {
        ...axis,
        size: 56,
        grid: { stroke: color('line'), width: 1 },
        values: (_plot, ticks) => ticks.map(format),
        ...(isBars && { incrs: WHOLE_STEPS }),
      },
    ],
    series: [
      { label: 'Time', value: (_plot, seconds) => (seconds ? timeText(seconds, { ...day, ...clock }) : '') },
      ...series.map(({ label, color: name }): uPlot.Series => ({
        label,
        stroke: color(name),
        value: (_plot, value) => (value === null ? '' : format(value)),
        ...(isBars
          ? {
              fill: color(name),
              width: 0,
              paths: uPlot.paths.bars?.({ size: [0.7, 24] }),
              points: { show: false },
            }
          : { width: 2, points: { show: true, size: 4, fill: color(name) } }),
      })),
    ],
  };
}
