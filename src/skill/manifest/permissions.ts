import { isJsonObject } from '../../core/json.ts';
import { READ_METHODS, type HostGrant, type Permissions } from '../definition.ts';
import { choice, described, flag, list, mapping, matching, type Field } from './fields.ts';

export const NO_PERMISSIONS: Permissions = {
  read: [],
  write: [],
  network: [],
  model: false,
  env: [],
  skills: [],
};

const host = matching(/^\S+$/, 'a host, such as api.example.com or 127.0.0.1:9000');
const path = matching(/\S/, 'a path');

const hostWithMethods = mapping({
  host,
  methods: list(choice('GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS')),
});

const hostGrant: Field<HostGrant> = {
  schema: { anyOf: [host.schema, { ...hostWithMethods.schema, required: ['host'] }] },
  read: (value) => {
    const grant = isJsonObject(value.json) ? hostWithMethods.read(value) : { host: host.read(value) };
    if (isJsonObject(value.json) && value.at('host').isAbsent) value.at('host').mustBe('a host');
    return grant?.host ? { host: grant.host, methods: grant.methods ?? READ_METHODS } : undefined;
  },
};

const network: Field<Permissions['network']> = {
  schema: { anyOf: [flag.schema, list(hostGrant).schema] },
  read: (value) =>
    /^(?:true|false|yes|no|on|off)$/i.test(value.text ?? '')
      ? flag.read(value) || []
      : list(hostGrant).read(value),
};

const grants = mapping({
  read: described('Paths that it may read.', list(path)),
  write: described('Paths that it may write.', list(path)),
  network: described(
    'Hosts for fetch (GET and HEAD unless methods are named), or true for raw sockets.',
    network,
  ),
  model: described('Whether its code may use ctx.model.', flag),
  env: described('Environment variables that it may see.', list(matching(/^\w+$/, "a variable's name"))),
  skills: described('Skills that its code may call.', list(matching(/\S/, "a skill's id"))),
});

export const permissions: Field<Permissions> = {
  schema: grants.schema,
  read: (value) => {
    const {
      read = [],
      write = [],
      network = [],
      model = false,
      env = [],
      skills = [],
    } = grants.read(value) ?? {};
    return { read, write, network, model, env, skills };
  },
};
