// Services and their instances: all of them, or the one that the address names.

/** @import { Instance, Service } from '../shapes.js' */
/** @import { Feed, Page, Visit } from '../visit.js' */
import { link } from '../address.js';
import { call } from '../api.js';
import { h } from '../dom.js';
import { command, number, resources } from '../format.js';
import { empty, loaded } from '../views/states.js';
import { paged, table } from '../views/table.js';
import { badge, card, chips, facts, meter, why } from '../views/widgets.js';

/** @param {Service} service */
function health({ instances, replicas }) {
  const healthy = (instances ?? []).filter(instance => instance.healthy).length;
  return h('span', 'gauge good', meter(replicas && Math.min(healthy / replicas, 1)), `${number(healthy)} of ${number(replicas)} healthy`);
}

/**
 * Returns a service's message, in which the instance that halted its roll is a link.
 * @param {Service} service
 */
function message({ message = '', failed_task: failed }) {
  return failed ? message.split(failed).map((text, i) => [i > 0 && link('tasks', failed), text]) : message;
}

/**
 * Returns every service, from as many pages as that takes.
 * @param {AbortSignal} signal
 */
async function allServices(signal) {
  /** @type {Service[]} */
  let services = [];
  let cursor = '';
  do {
    /** @type {{services: Service[] | null, next?: string}} */
    const page = await call(`services?${new URLSearchParams({ cursor })}`, { signal });
    services = services.concat(page.services ?? []);
    cursor = page.next ?? '';
  } while (cursor);
  return { services };
}

/** @type {Page} */
export function servicesPage(visit) {
  /** @type {Feed<{services: Service[] | null}>} */
  const feed = visit.watch(allServices, 3000);
  return () => h('section', 'card', loaded(feed, ({ services }) => (services?.length
    ? paged(visit, 'page', services, page => table(page, [
      ['Service', service => link('services', service.name)],
      ['State', service => [badge(service.state), service.message && h('div', 'quiet', message(service))]],
      ['Instances', health],
      ['Each needs', service => resources(service.task?.resources), 'minor'],
      ['Owner', service => service.owner, 'minor'],
      ['Revision', service => service.revision, 'number minor'],
    ], service => service.name))
    : empty('No services', 'A service keeps instances of a task running. Start one with ', h('code', {}, 'tierctl submit FILE')))));
}

/** @type {Page} */
export function servicePage(visit) {
  /** @type {Feed<Service>} */
  const feed = visit.watch(signal => call(`services/${encodeURIComponent(visit.subject)}`, { signal }), 2000);
  return () => loaded(feed, service => [
    h('div', { class: 'summary', key: 'summary' }, badge(service.state), h('span', 'why', message(service))),
    card('Instances', health(service), instancesTable(visit, service.instances ?? [])),
    card('Spec', null, facts({
      Command: service.task && h('code', 'command', command(service.task.command)),
      'Each needs': resources(service.task?.resources),
      'Health check': service.health && `${service.health.path ? `GET ${service.health.path}` : 'TCP'} on the port ${service.health.port}`,
      Labels: chips(service.task?.labels), Environment: chips(service.task?.env), Owner: service.owner, Revision: service.revision,
    })),
  ]);
}

/**
 * @param {Visit} visit
 * @param {Instance[]} instances
 */
function instancesTable(visit, instances) {
  if (instances.length === 0) return empty('No instances');
  return paged(visit, 'page', instances, page => table(page, [
    ['Task', instance => link('tasks', instance.task) || `instance ${instance.index}`],
    ['State', instance => [badge(instance.state !== 'RUNNING' ? instance.state : instance.healthy ? 'healthy' : 'unhealthy'), ' ', why(instance)]],
    ['Node', instance => instance.node, 'minor'],
    ['Addresses', instance => chips(instance.addresses)],
    ['Revision', instance => instance.revision, 'number minor'],
    ['Restarts', instance => instance.restarts ?? 0, 'number minor'],
  ], instance => instance.task));
}
