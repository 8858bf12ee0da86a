import type { Context } from 'skillhost';

type Service = 'express' | 'standard' | 'economy';

interface Config {
  km_between_hubs: number;
  services: Record<Service, { speed_kmh: number; hours_per_hub: number }>;
}

export function run(
  { distance_km, service }: { distance_km: number; service: Service },
  ctx: Context,
): { transit_hours: number; hubs: number } {
  const { km_between_hubs, services } = ctx.config as unknown as Config;
  const { speed_kmh, hours_per_hub } = services[service];
  const hubs = Math.max(1, Math.ceil(distance_km / km_between_hubs));
  return { transit_hours: Math.ceil(distance_km / speed_kmh + hubs * hours_per_hub), hubs };
}
