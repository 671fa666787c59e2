// The list of jobs.

/** @import { Counts } from '../shapes.js' */
/** @import { Page } from '../visit.js' */
/** @import { Listing } from '../views/listing.js' */
import { link } from '../address.js';
import { h } from '../dom.js';
import { elapsed, number } from '../format.js';
import { equals, idContains, listing } from '../views/listing.js';
import { badge, progress, total, when } from '../views/widgets.js';

/** @type {Listing<Counts & {job_id: string, state: string, owner: string | null, finished_at: string | null}>} */
const jobs = {
  noun: 'job',
  rank: 'job_id',
  select: 'job_id, state, owner, pending, running, success, fail, skipped, finished_at',
  filters: [idContains('job_id'), equals('owner', 'Owner')],
  columns: [
    ['Job', job => link('jobs', job.job_id)],
    ['State', job => badge(job.state)],
    ['Owner', job => job.owner, 'minor'],
    ['Progress', progress, 'roomy'],
    ['Succeeded', job => `${number(job.success)} of ${number(total(job))}`, 'number minor'],
    ['Failed', job => h('span', job.fail ? 'tinted bad' : 'quiet', number(job.fail)), 'number minor'],
    ['Submitted', job => when(job.at), 'number minor'],
    ['Took', job => elapsed(job.at, job.finished_at), 'number minor'],
  ],
  advice: ['Start one with ', h('code', {}, 'tierctl run --count 100 -- CMD'), ' or ', h('code', {}, 'tierctl submit FILE')],
};

/** @type {Page} */
export const jobsPage = visit => listing(visit, jobs);
