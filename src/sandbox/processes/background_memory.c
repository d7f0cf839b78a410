/*
 * What background processes may keep in the server's memory: their logs, and the output, charts and displays
 * of their results. Each process counts toward two budgets, its sandbox's and the server's. When a budget is
 * exceeded, the processes that hold the most are cut down to a common size, their share, so a quiet process
 * never loses output to a noisy one.
 *
 * A budget's lock is taken before a process's.
 */
#include "sandbox/processes/background_state.h"

enum {
	LEAST_SHARE_BYTES = 16 << 10, /* kept by each process, however many there are */
	STREAM_SHARE_DIVISOR = 8,     /* each stream of a result gets this part of a share */
	HEADROOM_DIVISOR = 8          /* a cut frees this part of a budget, so that cuts are rare */
};

struct log_budget {
	size_t limit_bytes;
	atomic_size_t held_bytes;
	atomic_size_t slack_bytes; /* allowed over the limit, after a cut that could drop too little */
	GMutex lock;
	GQueue members; /* of struct background */
};

static struct log_budget server_budget = { .limit_bytes = (size_t)BACKGROUND_DEFAULT_SERVER_MB << 20 };

void background_set_server_budget(size_t bytes)
{
	server_budget.limit_bytes = bytes;
}

size_t background_held_bytes(void)
{
	return server_budget.held_bytes;
}

struct log_budget *log_budget_new(void)
{
	struct log_budget *budget = g_atomic_rc_box_new0(struct log_budget);
	budget->limit_bytes = BACKGROUND_SANDBOX_BYTES;
	g_mutex_init(&budget->lock);
	return budget;
}

static void log_budget_clear(void *budget)
{
	g_mutex_clear(&((struct log_budget *)budget)->lock);
}

void log_budget_unref(struct log_budget *budget)
{
	g_atomic_rc_box_release_full(budget, log_budget_clear);
}

void background_join_budgets(struct background *process, struct log_budget *sandbox_budget)
{
	process->memberships[0].budget = g_atomic_rc_box_acquire(sandbox_budget);
	process->memberships[1].budget = &server_budget;
	for (size_t i = 0; i < G_N_ELEMENTS(process->memberships); i++) {
		struct membership *membership = &process->memberships[i];
		g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&membership->budget->lock);
		membership->link.data = process;
		g_queue_push_tail_link(&membership->budget->members, &membership->link);
	}
}

/* Call with the process's lock held. */
static void set_held_bytes(struct background *process, size_t bytes)
{
	for (size_t i = 0; i < G_N_ELEMENTS(process->memberships); i++)
		process->memberships[i].budget->held_bytes += bytes - process->held_bytes;
	process->held_bytes = bytes;
}

void background_leave_budgets(struct background *process)
{
	if (!process->memberships[0].budget)
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(process->memberships); i++) {
		struct membership *membership = &process->memberships[i];
		g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&membership->budget->lock);
		g_queue_unlink(&membership->budget->members, &membership->link);
	}
	set_held_bytes(process, 0);
	log_budget_unref(process->memberships[0].budget);
}

void background_count_log(struct background *process)
{
	set_held_bytes(process, process->log.cost_bytes + process->stream_bytes + process->event_bytes);
}

/* Call with the process's lock held. */
static void apply_cuts(struct background *process, struct run_result *result)
{
	process->stream_bytes = 0;
	for (enum stream stream = STREAM_STDOUT; stream <= STREAM_STDERR; stream++) {
		if (process->stream_cap_bytes)
			capture_shrink(&result->output[stream], process->stream_cap_bytes);
		process->stream_bytes += capture_size(&result->output[stream]);
	}
	if (process->events_dropped)
		result_drop_events(result);
	process->stream_cap_bytes = 0;
	process->event_bytes = result->event_footprint;
}

void background_count_result(struct background *process, struct run_result *result)
{
	apply_cuts(process, result);
	background_count_log(process);
}

/*
 * Only a running process's own thread may touch its result, so the cut is recorded here and that thread
 * applies it within seconds.
 */
static void cut_to_share(struct background *process, size_t share_bytes)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&process->lock);
	if (process->held_bytes <= share_bytes)
		return;
	process->stream_cap_bytes = MIN(share_bytes / STREAM_SHARE_DIVISOR, CAPTURE_CAP_BYTES);
	process->stream_bytes = MIN(process->stream_bytes, 2 * process->stream_cap_bytes);
	if (process->stream_bytes + process->event_bytes > share_bytes) {
		process->events_dropped = true;
		process->event_bytes = 0;
	}
	if (process->ended)
		apply_cuts(process, &process->result);
	output_log_trim(&process->log, share_bytes - process->stream_bytes - process->event_bytes,
			process->attached ? process->acknowledged_offset : UINT64_MAX);
	background_count_log(process);
}

static int compare_sizes(const void *one, const void *other)
{
	return (*(const size_t *)one > *(const size_t *)other) -
	       (*(const size_t *)one < *(const size_t *)other);
}

/* The most that each member may hold for all of them to fit in @room_bytes. */
static size_t find_share(const struct log_budget *budget, size_t room_bytes)
{
	g_autoptr(GArray) sizes = g_array_sized_new(FALSE, FALSE, sizeof(size_t), budget->members.length);
	for (const GList *link = budget->members.head; link; link = link->next) {
		size_t size = ((struct background *)link->data)->held_bytes;
		g_array_append_val(sizes, size);
	}
	g_array_sort(sizes, compare_sizes);
	for (unsigned i = 0; i < sizes->len; i++) {
		size_t share_bytes = room_bytes / (sizes->len - i);
		if (g_array_index(sizes, size_t, i) > share_bytes)
			return MAX(share_bytes, LEAST_SHARE_BYTES);
		room_bytes -= g_array_index(sizes, size_t, i);
	}
	return SIZE_MAX;
}

static bool is_exceeded(struct log_budget *budget, size_t target_bytes)
{
	if (budget->slack_bytes && budget->held_bytes <= target_bytes)
		budget->slack_bytes = 0;
	return budget->held_bytes > budget->limit_bytes + budget->slack_bytes;
}

static void enforce_budget(struct log_budget *budget)
{
	size_t target_bytes = budget->limit_bytes - budget->limit_bytes / HEADROOM_DIVISOR;
	if (!is_exceeded(budget, target_bytes))
		return;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&budget->lock);
	if (!is_exceeded(budget, target_bytes))
		return;
	size_t share_bytes = find_share(budget, target_bytes);
	for (const GList *link = budget->members.head; link; link = link->next)
		cut_to_share(link->data, share_bytes);
	size_t held_bytes = budget->held_bytes;
	budget->slack_bytes = held_bytes > budget->limit_bytes ? held_bytes - target_bytes : 0;
}

void background_enforce_budgets(struct background *process)
{
	for (size_t i = 0; i < G_N_ELEMENTS(process->memberships); i++)
		enforce_budget(process->memberships[i].budget);
}

void background_copy_result(struct background *process, struct run_result *copy)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&process->lock);
	*copy = process->result;
	for (enum stream stream = STREAM_STDOUT; stream <= STREAM_STDERR; stream++)
		copy->output[stream] = capture_copy(&process->result.output[stream]);
	json_incref(copy->displays);
	json_incref(copy->charts);
	json_incref(copy->value);
	json_incref(copy->value_data);
	copy->notice = g_strdup(copy->notice);
	if (process->events_dropped)
		notice_add(&copy->notice, "Charts, displays and the value were dropped, to keep background "
					  "processes within the server's memory for their output.");
}

void background_result_copy_clear(struct run_result *copy)
{
	capture_clear(&copy->output[STREAM_STDOUT]);
	capture_clear(&copy->output[STREAM_STDERR]);
	result_drop_events(copy);
	g_free(copy->notice);
}
