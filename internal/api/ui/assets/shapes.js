// The replies of the REST API, as far as the dashboard reads them. They follow task/ and tier/view.go.

/**
 * @typedef {'PENDING' | 'RUNNING' | 'SUCCESS' | 'FAIL'} State
 * @typedef {Record<string, number>} Resources Cores as cpu, bytes as memory, and units by name.
 * @typedef {Record<string, string>} Pairs
 * @typedef {'read' | 'submit' | 'admin'} Role
 * @typedef {{name: string, kind: string, version: string, leader: boolean, user: string, role: Role}} Identity
 * @typedef {{columns: string[], rows: (string | number | null)[][], warnings?: string[] | null}} Table
 */

/**
 * @typedef {{name: string, id?: string, state: string, since?: string}} Machine
 * @typedef {{provider?: string, min: number, max: number, node?: Resources,
 *   machines: Machine[] | null, demand: number, error?: string}} Pool
 * @typedef {{name: string, kind: string, level?: string, url?: string, version?: string, state: string,
 *   message?: string, drain?: 'cordon' | 'evict', tier?: string, labels?: Pairs, capacity: {total: Resources, free: Resources},
 *   nodes: number, running: number, load?: number, pool?: Pool, children: Tree[] | null}} Tree
 */

/**
 * @typedef {{name: string, interval?: string, shared?: boolean}} Lock
 * @typedef {Lock & {task: string, lock_group?: string, priority: number, token?: number}} LockClaim
 * @typedef {{holders: LockClaim[] | null, waiters: LockClaim[] | null, more_holders?: number, more_waiters?: number}} Locks
 * @typedef {{id?: string, command: string[], env?: Pairs, labels?: Pairs, dir?: string, image?: string,
 *   resources?: Resources, timeout?: string, retries?: number, locks?: Lock[]}} Spec
 * @typedef {{state: State, reason?: string, message?: string, exit_code?: number, result?: unknown,
 *   path?: string, node?: string, pid?: number, addresses?: Pairs, unreachable?: boolean,
 *   started_at?: string, finished_at?: string, cpu_time_ms?: number, peak_rss_bytes?: number,
 *   task_dir?: string, image_digest?: string}} Run
 * @typedef {Run & {number: number}} Attempt
 * @typedef {{path: string, reason: string, message?: string}} Refusal
 * @typedef {Run & {id: string, owner?: string, team?: string, task?: string, job?: string, stage?: string, service?: string,
 *   route?: string, priority?: number, tier?: string, submitted_at?: string, spec?: Spec,
 *   refusals?: Refusal[], attempts?: Attempt[]}} Status
 */

/**
 * @typedef {{pending: number, running: number, success: number, fail: number, skipped?: number}} Counts
 * @typedef {{task: string, reason: string, message?: string}} Failure
 * @typedef {{name: string, state: State, reason?: string, message?: string, after?: string[],
 *   after_each?: string[], when?: string,
 *   counts: Counts, cancelled?: number, failures?: Failure[]}} Stage
 * @typedef {{id: string, state: State, reason?: string, message?: string, open?: boolean, owner?: string,
 *   team?: string, held?: boolean, usage?: {seconds: Record<string, number>, cpu_used?: number, memory_used?: number},
 *   retry_of?: string, after?: string[], labels?: Pairs, schedule?: string,
 *   retried_as?: string[], counts: Counts, cancelled?: number,
 *   stages: Stage[] | null, submitted_at?: string, finished_at?: string}} Job
 */

/**
 * @typedef {{task: string, index: number, revision: number, state: State, reason?: string, message?: string,
 *   node?: string, healthy: boolean, addresses?: Pairs, restarts?: number}} Instance
 * @typedef {{name: string, replicas: number, state: string, message?: string, owner?: string, revision: number,
 *   task?: Spec, health?: {port: string, path?: string}, failed_task?: string, instances: Instance[] | null}} Service
 */

/**
 * @typedef {{route: string, priority: number, resources: Resources, count: number, reason: string,
 *   message?: string, since?: string}} Waiting
 * @typedef {{name: string, tiers: string[] | null, priority: number, preemptible: boolean, when_full: string[],
 *   max_wait?: string, match?: Record<string, string[]>}} Route
 */

export {};
