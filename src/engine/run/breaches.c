#include "engine/run/breaches.h"

#include <signal.h>
#include <string.h>

/*
 * How much of a process's resident size may be shared: libraries that the launcher's polling never saw, or a
 * warm parent's heap.
 */
enum {
	SHARED_ALLOWANCE_BYTES = 32 << 20
};

/*
 * Without a cgroup, memory is polled, so a program can pass its limit and end between two polls. Its peak
 * size shows that, but also counts mapped files, which the limit does not. So everything that could be a
 * mapped file is subtracted. There must also have been a page fault for each page of the limit: heap pages
 * fault one by one, while the kernel maps a file's pages many at a time.
 */
static bool passed_memory_unstopped(const struct run *run, const struct breaches *before)
{
	struct box *box = run->view->box;
	const struct run_result *result = run->result;
	uint64_t limit_bytes = run->view->spec->limits.memory_bytes;
	if (result->peak_memory_bytes <= limit_bytes || box_ops(box)->is_remote)
		return false;
	struct backend_facts facts;
	box_ops(box)->describe(box->backend, &facts);
	if (facts.cgroup_version || facts.in_gvisor)
		return false;

	/* The launcher answers between its polls, so its totals are then complete. */
	struct memory_use use = { 0 };
	struct breaches after;
	box_ops(box)->measure_memory(box, &use);
	box_ops(box)->read_breaches(box, &after);
	if (after.memory_kills > before->memory_kills)
		return after.late_memory_kills > before->late_memory_kills;
	return result->faulted_bytes >= limit_bytes &&
	       result->peak_memory_bytes > limit_bytes + SHARED_ALLOWANCE_BYTES + use.most_mapped_bytes +
						   box_ops(box)->measure_disk(box, UINT64_MAX);
}

static bool has_failed(const struct run_result *result)
{
	return result->outcome == OUTCOME_ERROR || result->outcome == OUTCOME_SIGNAL;
}

/* What the code prints is believed only while the kernel also says that the disk is full. */
static void blame_full_disk(const struct run *run)
{
	struct run_result *result = run->result;
	struct backend *backend = run->view->box->backend;
	struct error error;
	if (!backend->ops->check_disk || backend->ops->check_disk(backend, &error) == 0)
		return;
	g_autofree char *printed = capture_tail(run_stderr(run));
	if (has_failed(result) && !result->limit && strcasestr(printed, "No space left on device"))
		result_set_unavailable(result, &error);
	else
		notice_add(&result->notice,
			   "The host's disk is full, so what the run wrote may be incomplete.");
}

void breaches_judge(const struct run *run, const struct breaches *before)
{
	struct run_result *result = run->result;
	bool unstopped = passed_memory_unstopped(run, before);
	struct breaches after;
	box_ops(run->view->box)->read_breaches(run->view->box, &after);

	/*
	 * The time limit is checked last: a program often waits for ever for a child that another limit
	 * killed or refused.
	 */
	if (after.disk_kills > before->disk_kills || result->signal == SIGXFSZ) {
		result->limit = LIMIT_DISK;
		result->outcome = has_failed(result) ? OUTCOME_ERROR : result->outcome;
	} else if (after.memory_kills > before->memory_kills || unstopped) {
		result->limit = LIMIT_MEMORY;
		if (has_failed(result) || (unstopped && result->outcome == OUTCOME_OK))
			result->outcome = OUTCOME_MEMORY;
	} else if (after.process_refusals > before->process_refusals) {
		result->limit = LIMIT_PROCESSES;
	} else if (result->outcome == OUTCOME_TIMEOUT) {
		result->limit = LIMIT_TIME;
	}
	if (result->limit)
		result->cause = CAUSE_LIMIT;
	blame_full_disk(run);
}
