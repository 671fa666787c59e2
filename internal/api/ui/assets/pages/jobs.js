// The list of jobs.

/** @import { Counts } from '../shapes.js' */
/** @import { Page } from '../visit.js' */
/** @import { Listing } from '../views/listing.js' */
import { link } from '../address.js';
import { h } from '../dom.js';
import { elapsed, number } from '../format.js';
import { equals, idContains, listing } from '../views/listing.js';
import { badge, failed, progress, standing, succeeded, when } from '../views/widgets.js';

/**
 * @typedef {Counts & {job_id: string, state: string, reason: string | null, owner: string | null, cancelled: number,
 *   retried_as: string, finished_at: string | null}} Row
 */

/** @param {Row} job */
const counted = job => ({ counts: job, cancelled: job.cancelled });

/** @param {Row} job */
function latestRetry(job) {
  const id = JSON.parse(job.retried_as).at(-1);
  return id && h('div', 'quiet', 'retried as ', link('jobs', id));
}

/** @type {Listing<Row>} */
const jobs = {
  noun: 'job',
  rank: 'job_id',
  select: 'job_id, state, reason, owner, cancelled, retried_as, pending, running, success, fail, skipped, finished_at',
  filters: [idContains('job_id'), equals('owner', 'Owner')],
  columns: [
    ['Job', job => link('jobs', job.job_id)],
    ['State', job => [badge(standing(job)), latestRetry(job)]],
    ['Owner', job => job.owner, 'minor'],
    ['Progress', job => progress(counted(job)), 'roomy'],
    ['Succeeded', job => succeeded(counted(job)), 'number minor'],
    ['Failed', job => h('span', failed(counted(job)) ? 'tinted bad' : 'quiet', number(failed(counted(job)))), 'number minor'],
    ['Submitted', job => when(job.at), 'number minor'],
    ['Took', job => elapsed(job.at, job.finished_at), 'number minor'],
  ],
  advice: ['Start one with ', h('code', {}, 'tierctl run --count 100 -- CMD'), ' or ', h('code', {}, 'tierctl submit FILE')],
};

/** @type {Page} */
export const jobsPage = visit => listing(visit, jobs);
