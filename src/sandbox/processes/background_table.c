/* The list of background processes in one instance of a sandbox. */
#include "base/clock.h"
#include "sandbox/processes/background_state.h"

/* Longer than a run needs to end its whole sandbox, which is what it does if a kill has no effect. */
enum {
	REMOVE_TIMEOUT_MS = 10000
};

struct table {
	GMutex lock;
	GPtrArray *processes;
	struct log_budget *budget;
};

static GPtrArray *new_handles(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)background_unref);
}

static void *table_create(void)
{
	struct table *table = g_new0(struct table, 1);
	g_mutex_init(&table->lock);
	table->processes = new_handles();
	table->budget = log_budget_new();
	return table;
}

static void table_free(void *data)
{
	struct table *table = data;
	g_ptr_array_unref(table->processes);
	log_budget_unref(table->budget);
	g_mutex_clear(&table->lock);
	g_free(table);
}

static struct table *table_of(const struct sandbox_use *use)
{
	static const struct instance_data_kind kind = { table_create, table_free };
	return instance_data_get(use, &kind);
}

/*
 * Removes the process that ended first. Going by start time would drop a long job's result as soon as it was
 * ready.
 */
static bool reap_oldest(struct table *table)
{
	struct background *oldest = NULL;
	for (unsigned i = 0; i < table->processes->len; i++) {
		struct background *process = table->processes->pdata[i];
		if (background_result(process) && (!oldest || process->ended_us < oldest->ended_us))
			oldest = process;
	}
	return oldest && g_ptr_array_remove(table->processes, oldest);
}

int background_table_add(const struct sandbox_use *use, struct background *process, struct error *error)
{
	struct table *table = table_of(use);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	if (table->processes->len == BACKGROUND_MAX_PROCESSES && !reap_oldest(table))
		return fail(error, ERROR_BUSY,
			    "the sandbox already runs %d background processes, which is the limit",
			    BACKGROUND_MAX_PROCESSES);
	/* Random, not sequential, so that an id from an earlier instance never names a different process. */
	g_snprintf(process->id, sizeof(process->id), "p%07x%08x", g_random_int() >> 4, g_random_int());
	background_join_budgets(process, table->budget);
	g_ptr_array_add(table->processes, background_ref(process));
	return 0;
}

void background_table_remove(const struct sandbox_use *use, struct background *process)
{
	struct table *table = table_of(use);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	g_ptr_array_remove(table->processes, process);
}

struct background *background_find(const struct sandbox_use *use, const char *id, struct error *error)
{
	struct table *table = table_of(use);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	for (unsigned i = 0; i < table->processes->len; i++)
		if (g_str_equal(background_id(table->processes->pdata[i]), id))
			return background_ref(table->processes->pdata[i]);
	error_set(error, ERROR_NOT_FOUND, "there is no process %s%s", id,
		  sandbox_use_follows_loss(use) ? "; those from before the sandbox last started are gone"
						: "");
	return NULL;
}

GPtrArray *background_list(const struct sandbox_use *use)
{
	struct table *table = table_of(use);
	GPtrArray *handles = new_handles();
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	for (unsigned i = 0; i < table->processes->len; i++)
		g_ptr_array_add(handles, background_ref(table->processes->pdata[i]));
	return handles;
}

void background_remove(const struct sandbox_use *use, struct background *process)
{
	struct error ignored;
	background_cancel(process);
	background_wait(process, BACKGROUND_END, -1, deadline_after_ms(REMOVE_TIMEOUT_MS), &ignored);
	background_table_remove(use, process);
}
