/*
 * The sandbox's lifecycle, on the fake back end. A stalled step stays so until the test lets it go, so a call
 * that returns has not waited for it. One that does wait runs into the alarm, which ends the program.
 */
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

/* base/error.h has one too. */
#undef fail

#include "base/cleanup.h"
#include "base/state_dir.h"
#include "base/tree.h"
#include "fake_backend.h"
#include "sandbox/core/usage.h"
#include "sandbox/runs/runs.h"
#include "sandbox/snapshots/snapshots.h"
#include "util/log.h"

enum {
	ALARM_S = 30,
	SILENT_SANDBOXES =
		40, /* each takes a second or more to give up on, so together they outlast the alarm */
};

#define assert_succeeds(call) assert_success((call), &error)
#define assert_contains(text, part) assert_non_null(strstr((text) ?: "", (part)))
#define wait_until(condition)                                                                                \
	while (!(condition))                                                                                 \
	g_usleep(2000)

static char *state_dir;
static struct engine *engine;
static struct registry *registry;
static struct sandbox *subject;
static char *snapshot; /* of the subject when its content was "old" */
static unsigned max_sandboxes;
static struct error error;

static void assert_success(int status, const struct error *cause)
{
	if (status < 0)
		print_error("%s\n", cause->message);
	assert_true(status >= 0);
}

/* A stack larger than the address space makes each pthread_create fail, as a limit on processes would. */
static void refuse_threads(bool refuse)
{
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, refuse ? (size_t)1 << 60 : (size_t)8 << 20);
	assert_int_equal(pthread_setattr_default_np(&attributes), 0);
	pthread_attr_destroy(&attributes);
}

static struct sandbox *create_from(const char *snapshot_id, struct error *cause)
{
	cleanup_spec struct sandbox_spec spec = registry_default_spec(registry);
	spec.snapshot = g_strdup(snapshot_id);
	return registry_create(registry, &(struct sandbox_params){ TENANT_FIRST, &spec }, NULL, cause);
}

static void update(struct sandbox *sandbox, const char *changes)
{
	g_autoptr(json_t) parsed = json_loads(changes, 0, NULL);
	assert_succeeds(sandbox_update(sandbox, parsed, &error));
}

static enum sandbox_state state_of(struct sandbox *sandbox)
{
	struct sandbox_status status = sandbox_status(sandbox);
	sandbox_spec_clear(&status.spec);
	return status.state;
}

static char *subject_path(const char *name)
{
	return g_build_filename(state_dir, SANDBOXES_FOLDER, sandbox_id(subject), name, NULL);
}

static void set_content(const char *text)
{
	g_autofree char *path = subject_path(FAKE_CONTENT);
	assert_true(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL));
}

static void assert_content(const char *expected)
{
	g_autofree char *path = subject_path(FAKE_CONTENT);
	g_autofree char *text = NULL;
	assert_true(g_file_get_contents(path, &text, NULL, NULL));
	assert_string_equal(text, expected);
}

/* A call on the subject, on a thread of its own. */
struct call {
	int (*act)(struct call *call);
	GThread *thread;
	int status;
	struct error error;
	struct run_result result;
};

static void call_clear(struct call *call)
{
	run_result_clear(&call->result);
}
#define cleanup_call __attribute__((cleanup(call_clear)))

static void *run_call(void *user)
{
	struct call *call = user;
	call->status = call->act(call);
	return NULL;
}

static void call_begin(struct call *call, int (*act)(struct call *call))
{
	*call = (struct call){ act, .result = RUN_RESULT_INIT };
	call->thread = g_thread_new("call", run_call, call);
}

static int call_finish(struct call *call)
{
	g_thread_join(call->thread);
	return call->status;
}

static void assert_fails(struct call *call, enum error_kind kind, const char *message)
{
	assert_int_equal(call_finish(call), -1);
	assert_contains(call->error.message, message);
	assert_int_equal(call->error.kind, kind);
}

static struct run_request endless_request(void)
{
	return (struct run_request){ .program = true,
				     .argv = g_strsplit("true", " ", -1),
				     .idempotent = true };
}

static int act_run(struct call *call)
{
	cleanup_request struct run_request request = endless_request();
	return sandbox_run(subject, &request, &(struct run_io){ RUN_IO_INIT }, &call->result, &call->error);
}

static int act_run_once(struct call *call)
{
	cleanup_request struct run_request request = endless_request();
	return registry_run_once(registry, TENANT_FIRST, &sandbox_spec_defaults, &request,
				 &(struct run_io){ RUN_IO_INIT }, &call->result, &call->error);
}

static int act_use(struct call *call)
{
	cleanup_sandbox_use struct sandbox_use use = { 0 };
	return sandbox_use_begin(&use, subject, &call->error);
}

static int act_snapshot(struct call *call)
{
	g_autoptr(json_t) made = snapshot_create(subject, &(struct snapshot_params){ 0 }, &call->error);
	return made ? 0 : -1;
}

static int act_fork(struct call *call)
{
	cleanup_sandbox struct sandbox *copy = sandbox_fork(subject, NULL, NULL, &call->error);
	return copy ? 0 : -1;
}

static int act_create_from_snapshot(struct call *call)
{
	cleanup_sandbox struct sandbox *copy = create_from(snapshot, &call->error);
	return copy ? 0 : -1;
}

static int act_roll_back(struct call *call)
{
	return sandbox_roll_back(subject, snapshot, &call->error);
}

static int act_start(struct call *call)
{
	return sandbox_start(subject, &call->error);
}

static int act_stop(struct call *call)
{
	return sandbox_stop(subject, &call->error);
}

static int act_pause(struct call *call)
{
	return sandbox_pause(subject, &call->error);
}

static int act_shut_down(struct call *call G_GNUC_UNUSED)
{
	registry_end_boxes(registry);
	return 0;
}

/* The next run's `notice` must hold @part; or with NULL, be absent. */
static void assert_next_notice(const char *part)
{
	cleanup_call struct call run = { .result = RUN_RESULT_INIT };
	assert_success(act_run(&run), &run.error);
	assert_int_equal(run.result.outcome, OUTCOME_OK);
	if (part)
		assert_contains(run.result.notice, part);
	else
		assert_null(run.result.notice);
}

static void open_registry(const struct backend_kind *kind)
{
	struct engine_config config = {
		state_dir, state_dir, { kind }, .network.max_mode = sandbox_spec_defaults.network
	};
	engine = engine_open(&config, &error);
	assert_success(engine ? 0 : -1, &error);
	registry = registry_open(
		engine, &(struct registry_config){ &sandbox_spec_defaults, .max_sandboxes = max_sandboxes },
		&error);
	assert_success(registry ? 0 : -1, &error);
}

static void close_registry(void)
{
	g_clear_pointer(&subject, sandbox_unref);
	registry_close(registry);
	assert_int_equal(fake_live_boxes(), 0);
	engine_close(engine, true);
}

static void restart(const struct backend_kind *kind)
{
	g_autofree char *id = g_strdup(sandbox_id(subject));
	close_registry();
	open_registry(kind);
	subject = registry_find(registry, TENANT_FIRST, id, &error);
}

static int set_up(void **unused G_GNUC_UNUSED)
{
	alarm(ALARM_S);
	max_sandboxes = 0;
	state_dir = g_dir_make_tmp("test-sandlot-XXXXXX", NULL);
	open_registry(&fake_kind);
	subject = create_from(NULL, &error);
	assert_success(subject ? 0 : -1, &error);
	set_content("old");
	g_autoptr(json_t) made = snapshot_create(subject, &(struct snapshot_params){ 0 }, &error);
	snapshot = g_strdup(json_string_value(json_object_get(made, "id")));
	set_content("new");
	return snapshot ? 0 : -1;
}

static int tear_down(void **unused G_GNUC_UNUSED)
{
	refuse_threads(false);
	close_registry();
	tree_remove(AT_FDCWD, state_dir);
	g_free(state_dir);
	g_free(snapshot);
	return 0;
}

/* Each slow step is paired with each interruption, which must not wait for it. */

struct slow_step {
	const char *name;
	int (*act)(struct call *call);
	enum fake_step step;
	bool after_restart;
};

static const struct slow_step slow_steps[] = {
	{ "reinstall", act_use, FAKE_PROCESS, .after_restart = true },
	{ "rebuild", act_use, FAKE_CREATE, .after_restart = true },
	{ "snapshot", act_snapshot, FAKE_COPY },
	{ "fork", act_fork, FAKE_COPY },
	{ "rollback", act_roll_back, FAKE_COPY },
};

enum interruption {
	BY_DELETE,
	BY_EXPIRY,
	BY_SHUTDOWN,
	INTERRUPTION_COUNT,
};

struct interruption_case {
	const struct slow_step *slow;
	enum interruption interruption;
	char name[64];
};

static struct interruption_case interruption_cases[LENGTH(slow_steps) * INTERRUPTION_COUNT];

static void test_interruption(void **given)
{
	const struct interruption_case *test = *given;
	const struct slow_step *slow = test->slow;
	if (slow->after_restart)
		restart(&fake_kind);
	fake.has_packages_to_restore = true;
	fake_stall(slow->step);
	if (test->interruption == BY_EXPIRY)
		update(subject, "{\"lifetime\": 0.5}");
	struct call call;
	call_begin(&call, slow->act);

	/* On a slow machine the expiry may come first, to the same effect. */
	if (test->interruption != BY_EXPIRY)
		assert_true(fake_await_stalled(slow->step, 1));
	if (test->interruption == BY_DELETE)
		assert_succeeds(sandbox_delete(subject, &error));
	if (test->interruption == BY_SHUTDOWN)
		registry_end_boxes(registry);
	else
		wait_until(registry_count(registry).running == 0 && state_of(subject) == SANDBOX_DELETED);

	fake_release(FAKE_CREATE);
	if (test->interruption == BY_SHUTDOWN) {
		assert_fails(&call, ERROR_UNAVAILABLE, "shutting down");
		assert_content("new");
	} else {
		assert_fails(&call, ERROR_NOT_FOUND, "it was deleted");
	}
	wait_until(fake_live_boxes() == 0);
	g_autoptr(json_t) snapshots = snapshots_list(registry, TENANT_FIRST, &error);
	assert_int_equal(json_array_size(snapshots), 1);
	assert_true(fake.has_packages_to_restore);
}

static void test_a_stop_ends_a_reinstall_and_the_next_start_repeats_it(void **unused G_GNUC_UNUSED)
{
	restart(&fake_kind);
	fake.has_packages_to_restore = true;
	fake_stall(FAKE_PROCESS);
	struct call first, second;
	call_begin(&first, act_use);
	assert_true(fake_await_stalled(FAKE_PROCESS, 1));
	call_begin(&second, act_use);
	update(subject, "{\"labels\": {\"a\": \"b\"}}");
	assert_succeeds(sandbox_stop(subject, &error));
	assert_fails(&first, ERROR_CONFLICT, "is stopped");
	assert_fails(&second, ERROR_CONFLICT, "is stopped");
	assert_int_equal(fake_processes_started(), 1);

	fake_release(FAKE_PROCESS);
	assert_succeeds(sandbox_start(subject, &error));
	assert_next_notice("Installed again: humanize.");
	assert_next_notice(NULL);
}

static void test_a_delete_during_a_start_releases_its_capacity(void **unused G_GNUC_UNUSED)
{
	assert_succeeds(sandbox_stop(subject, &error));
	max_sandboxes = 1;
	restart(&fake_kind);
	fake_stall(FAKE_CREATE);
	struct call start;
	call_begin(&start, act_start);
	assert_true(fake_await_stalled(FAKE_CREATE, 1));
	assert_false(registry_has_capacity(registry));
	assert_succeeds(sandbox_delete(subject, &error));
	fake_release(FAKE_CREATE);
	assert_fails(&start, ERROR_NOT_FOUND, "it was deleted");
	cleanup_sandbox struct sandbox *next = create_from(NULL, &error);
	assert_non_null(next);
	assert_false(registry_has_capacity(registry));
}

static void test_a_delete_does_not_wait_for_a_remote_to_send_its_files(void **unused G_GNUC_UNUSED)
{
	restart(&fake_settling_kind);
	assert_next_notice("restarted");
	fake_stall(FAKE_SETTLE);
	struct call stop;
	call_begin(&stop, act_stop);
	assert_true(fake_await_stalled(FAKE_SETTLE, 1));
	assert_succeeds(sandbox_delete(subject, &error));
	assert_int_equal(call_finish(&stop), 0);
}

static void test_a_shutdown_lets_a_remote_send_its_files(void **unused G_GNUC_UNUSED)
{
	restart(&fake_settling_kind);
	assert_next_notice("restarted");
	fake_stall(FAKE_SETTLE);
	struct call stop, shutdown;
	call_begin(&stop, act_stop);
	assert_true(fake_await_stalled(FAKE_SETTLE, 1));
	call_begin(&shutdown, act_shut_down);
	g_usleep(100000);
	assert_int_equal(fake_live_boxes(), 1);
	fake_release(FAKE_SETTLE);
	assert_int_equal(call_finish(&stop) + call_finish(&shutdown), 0);
}

static void test_a_snapshot_has_what_a_remote_had_yet_to_send(void **unused G_GNUC_UNUSED)
{
	restart(&fake_settling_kind);
	assert_next_notice("restarted");
	fake_stall(FAKE_SETTLE);
	struct call copy;
	call_begin(&copy, act_snapshot);
	assert_true(fake_await_stalled(FAKE_SETTLE, 1));
	fake_release(FAKE_SETTLE);
	assert_int_equal(call_finish(&copy), 0);
}

static void test_a_delete_cuts_short_the_pause_of_a_silent_sandbox(void **unused G_GNUC_UNUSED)
{
	fake_stall(FAKE_ANSWER);
	struct call pause;
	call_begin(&pause, act_pause);
	assert_true(fake_await_stalled(FAKE_ANSWER, 1));
	assert_succeeds(sandbox_delete(subject, &error));
	/* Had it run its course, it would have found that the processes did not stop in time. */
	assert_fails(&pause, ERROR_NOT_FOUND, "it was deleted");
}

static void test_a_shutdown_cancels_a_copy_for_a_new_sandbox(void **unused G_GNUC_UNUSED)
{
	fake_stall(FAKE_COPY);
	struct call create;
	call_begin(&create, act_create_from_snapshot);
	assert_true(fake_await_stalled(FAKE_COPY, 1));
	registry_end_boxes(registry);
	assert_fails(&create, ERROR_UNAVAILABLE, "shutting down");
	assert_int_equal(registry_count(registry).running, 1);
}

static void test_usage_is_answered_during_a_snapshot_and_a_stop_follows_it(void **unused G_GNUC_UNUSED)
{
	fake_stall(FAKE_COPY);
	struct call copy, stop;
	call_begin(&copy, act_snapshot);
	assert_true(fake_await_stalled(FAKE_COPY, 1));
	call_begin(&stop, act_stop);
	assert_succeeds(sandbox_measure_box(subject, &(struct sandbox_usage){ 0 }, &error));
	fake_release(FAKE_COPY);
	assert_int_equal(call_finish(&copy) + call_finish(&stop), 0);
}

static void test_a_rollback_whose_rename_fails_changes_nothing(void **unused G_GNUC_UNUSED)
{
	g_autofree char *folder = subject_path(NULL);
	g_autofree char *aside = g_strconcat(folder, ".aside", NULL);
	assert_int_equal(rename(folder, aside), 0);
	assert_int_equal(sandbox_roll_back(subject, snapshot, &error), -1);
	assert_int_equal(rename(aside, folder), 0);
	assert_contains(error.message, "replace the files");
	assert_int_equal(fake_live_boxes(), 1);
	assert_content("new");
	assert_next_notice(NULL);
}

static void test_a_rollback_that_cannot_restart_says_what_it_did(void **unused G_GNUC_UNUSED)
{
	fake.cannot_create = true;
	assert_int_equal(sandbox_roll_back(subject, snapshot, &error), -1);
	assert_contains(error.message, "the files were rolled back");
	fake.cannot_create = false;
	assert_content("old");
	assert_next_notice("its files are the snapshot's");
}

static void test_a_rollback_is_reported_whatever_stops_surround_it(void **unused G_GNUC_UNUSED)
{
	assert_succeeds(sandbox_stop(subject, &error));
	assert_succeeds(sandbox_roll_back(subject, snapshot, &error));
	assert_succeeds(sandbox_start(subject, &error));
	assert_succeeds(sandbox_stop(subject, &error));
	assert_succeeds(sandbox_start(subject, &error));
	assert_content("old");
	assert_next_notice("its files are the snapshot's");
}

static void test_a_delete_that_fails_is_reported(void **unused G_GNUC_UNUSED)
{
	fake.cannot_forget = true;
	assert_int_equal(sandbox_delete(subject, &error), -1);
	assert_content("new");
	assert_next_notice("A delete failed");
}

/* The subject must expire without waiting for each silent sandbox's guest to time out. */
static void expire_beside_silent_sandboxes(bool without_threads, const char *deadline)
{
	g_autoptr(GPtrArray) silent = g_ptr_array_new_with_free_func((GDestroyNotify)sandbox_unref);
	for (int i = 0; i < SILENT_SANDBOXES; i++)
		g_ptr_array_add(silent, create_from(NULL, &error));
	refuse_threads(without_threads);
	fake_stall(FAKE_ANSWER);
	for (unsigned i = 0; i < silent->len; i++)
		update(silent->pdata[i],
		       i % 2 ? "{\"idle_timeout\": 0.01}" : "{\"lifetime\": 0.01, \"on_expiry\": \"pause\"}");
	assert_true(fake_await_stalled(FAKE_ANSWER, 1));
	update(subject, deadline);
	wait_until(state_of(subject) != SANDBOX_RUNNING);
}

static void test_silent_sandboxes_delay_no_other_expiry(void **unused G_GNUC_UNUSED)
{
	expire_beside_silent_sandboxes(false, "{\"lifetime\": 0.3}");
	assert_int_equal(state_of(subject), SANDBOX_DELETED);
}

static void test_silent_sandboxes_delay_no_other_expiry_without_threads(void **unused G_GNUC_UNUSED)
{
	expire_beside_silent_sandboxes(true, "{\"lifetime\": 0.3, \"on_expiry\": \"stop\"}");
	assert_int_equal(state_of(subject), SANDBOX_STOPPED);
}

static void test_a_breaker_that_can_have_no_thread_stays_closed(void **unused G_GNUC_UNUSED)
{
	refuse_threads(true);
	fake.cannot_create = true;
	for (int i = 0; i < 3; i++)
		assert_null(create_from(NULL, &error));
	assert_false(breaker_is_open(engine->backends[0].breaker));
}

static void test_opening_without_threads_is_an_error(void **unused G_GNUC_UNUSED)
{
	refuse_threads(true);
	struct registry_config config = { &sandbox_spec_defaults, .shared_id = "shared" };
	assert_null(registry_open(engine, &config, &error));
	assert_contains(error.message, "no thread");
}

static void test_a_shutdown_ends_each_run_as_our_fault_and_repeats_none(void **unused G_GNUC_UNUSED)
{
	fake_stall(FAKE_PROCESS);
	struct call runs[2];
	call_begin(&runs[0], act_run);
	call_begin(&runs[1], act_run_once);
	assert_true(fake_await_stalled(FAKE_PROCESS, LENGTH(runs)));
	registry_end_boxes(registry);
	for (struct call *run = runs; run < runs + LENGTH(runs); run++) {
		assert_int_equal(call_finish(run), 0);
		assert_int_equal(run->result.outcome, OUTCOME_UNAVAILABLE);
		assert_contains(run->result.hint, "Sandlot was shut down during the run");
		call_clear(run);
	}
	assert_int_equal(fake_processes_started(), LENGTH(runs));
}

static int run_interruptions(void)
{
	static const char *const names[] = { "a delete", "an expiry", "a shutdown" };
	struct CMUnitTest tests[LENGTH(interruption_cases)];
	for (size_t i = 0; i < LENGTH(interruption_cases); i++) {
		struct interruption_case *test = &interruption_cases[i];
		*test = (struct interruption_case){ &slow_steps[i / INTERRUPTION_COUNT],
						    i % INTERRUPTION_COUNT };
		snprintf(test->name, sizeof(test->name), "%s does not wait for a %s",
			 names[test->interruption], test->slow->name);
		tests[i] = (struct CMUnitTest){ test->name, test_interruption, set_up, tear_down, test };
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

/* An argument is a pattern for the names of the tests to run. */
int main(int argc, char **argv)
{
	static const struct CMUnitTest tests[] = {
		TEST(test_a_stop_ends_a_reinstall_and_the_next_start_repeats_it),
		TEST(test_a_delete_during_a_start_releases_its_capacity),
		TEST(test_a_delete_does_not_wait_for_a_remote_to_send_its_files),
		TEST(test_a_shutdown_lets_a_remote_send_its_files),
		TEST(test_a_snapshot_has_what_a_remote_had_yet_to_send),
		TEST(test_a_delete_cuts_short_the_pause_of_a_silent_sandbox),
		TEST(test_a_shutdown_cancels_a_copy_for_a_new_sandbox),
		TEST(test_usage_is_answered_during_a_snapshot_and_a_stop_follows_it),
		TEST(test_a_rollback_whose_rename_fails_changes_nothing),
		TEST(test_a_rollback_that_cannot_restart_says_what_it_did),
		TEST(test_a_rollback_is_reported_whatever_stops_surround_it),
		TEST(test_a_delete_that_fails_is_reported),
		TEST(test_silent_sandboxes_delay_no_other_expiry),
		TEST(test_silent_sandboxes_delay_no_other_expiry_without_threads),
		TEST(test_a_breaker_that_can_have_no_thread_stays_closed),
		TEST(test_opening_without_threads_is_an_error),
		TEST(test_a_shutdown_ends_each_run_as_our_fault_and_repeats_none),
	};
	signal(SIGPIPE, SIG_IGN);
	log_set_level("off", &error);
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return run_interruptions() + cmocka_run_group_tests(tests, NULL, NULL);
}
