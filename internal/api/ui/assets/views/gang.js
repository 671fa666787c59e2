// A gang: each of its generations, and where one's ranks ran.

/** @import { Stage } from '../shapes.js' */
/** @import { Visit } from '../visit.js' */
import { address } from '../address.js';
import { h } from '../dom.js';
import { elapsed, number } from '../format.js';
import { empty } from './states.js';
import { paged, table } from './table.js';
import { badge, card, when, why } from './widgets.js';

/**
 * @typedef {{path: string, first_rank: number, ranks: number}} GangNode
 * @typedef {{number: number, state: string, failed_rank?: number, reason?: string, message?: string,
 *   started_at?: string, finished_at?: string, nodes?: GangNode[]}} Generation
 * @typedef {{ranks: number, within?: string, mpi?: boolean, generations?: Generation[]}} Gang
 */

// A page draws at most so many of a job's gangs.
const mostGangs = 20;
// A node with more ranks than this shows only its first and last.
const mostLinked = 16;

/**
 * Draws a card for each stage that is a gang.
 * @param {Visit} visit
 * @param {string} job
 * @param {(Stage & {gang?: Gang})[]} stages
 */
export function gangCards(visit, job, stages) {
  return stages.filter(stage => stage.gang).slice(0, mostGangs).map(stage => stage.gang && gangCard(visit, job, stage, stage.gang));
}

/**
 * @param {Visit} visit
 * @param {string} job
 * @param {Stage} stage
 * @param {Gang} gang
 */
function gangCard(visit, job, stage, gang) {
  const generations = (gang.generations ?? []).slice().reverse();
  const traits = [`${number(gang.ranks)} ${gang.ranks === 1 ? 'rank' : 'ranks'}`, gang.mpi && 'MPI', gang.within && `within one ${gang.within}`];
  /** @param {number} rank */
  const rankLink = rank => h('a', { href: address('tasks', `${job}.${stage.name}.${rank}`) }, String(rank));
  /** @param {GangNode} node */
  const ranksOf = node => (node.ranks > mostLinked
    ? [rankLink(node.first_rank), ' to ', rankLink(node.first_rank + node.ranks - 1)]
    : Array.from({ length: node.ranks }, (_, i) => [i > 0 && ', ', rankLink(node.first_rank + i)]));
  const [latest] = generations;
  return card(`Gang ${stage.name}`, h('span', 'quiet', traits.filter(Boolean).join(', ')),
    !latest ? empty('It has not started', stage.message ?? '') : [
      paged(visit, `nodes-${stage.name}`, latest.nodes ?? [], page => table(page, [
        ['Node', node => node.path],
        [`Ranks in generation ${latest.number}`, ranksOf],
      ], node => node.path)),
      table(generations, [
        ['Generation', generation => String(generation.number)],
        ['State', generation => badge(generation.state)],
        ['Started', generation => when(generation.started_at), 'minor'],
        ['Took', generation => elapsed(generation.started_at, generation.finished_at), 'minor'],
        ['Nodes', generation => nodeNames(generation.nodes ?? []), 'minor'],
        ['Failed first', generation => generation.failed_rank !== undefined && ['rank ', rankLink(generation.failed_rank)]],
        ['Why', why],
      ], generation => generation.number),
    ]);
}

/** @param {GangNode[]} nodes */
function nodeNames(nodes) {
  const names = nodes.slice(0, 4).map(node => node.path.slice(node.path.lastIndexOf('/') + 1)).join(', ');
  return nodes.length > 4 ? `${names} and ${number(nodes.length - 4)} more` : names;
}
