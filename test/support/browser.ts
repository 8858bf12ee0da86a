import { execFileSync } from 'node:child_process';
import { type Browser, chromium } from 'playwright-core';

export function launchBrowser(...args: string[]): Promise<Browser> {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim();
  return chromium.launch({ executablePath, args: ['--disable-quic', ...args] });
}
