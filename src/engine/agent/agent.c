#include "engine/agent/agent.h"

#include "base/clock.h"
#include "engine/agent/chat.h"
#include "engine/agent/prompt.h"
#include "engine/agent/reply.h"
#include "engine/run/subtask.h"

enum {
	DEFAULT_REPLY_TIMEOUT_MS = 600000,
	TRANSCRIPT_STREAM_BYTES = 4000
};

enum ending {
	GOES_ON,
	COMPLETED,
	GAVE_UP,
	STUCK,
	OUT_OF_STEPS,
	INTERRUPTED /* the last step was cancelled, or its sandbox failed */
};

struct agent {
	struct run *run;
	struct chat chat;
	struct run_result last; /* of the latest step that ran */
	bool has_run;
	bool has_started; /* the code of some step may have begun */
	json_t *steps;
	/* To detect a model that repeats itself: */
	json_t *last_failure; /* the latest feedback and code; NULL if that reply made progress */
	char *summary;
};

/* One turn of the chat: what came of one reply from the model. */
struct turn {
	unsigned steps_run;
	bool has_suspect_stderr;
	GString *feedback; /* for the model */
};

static bool last_step_succeeded(const struct agent *agent)
{
	const struct run_result *last = &agent->last;
	return agent->has_run && last->exit_code == 0 && json_array_size(last->failed_stages) == 0 &&
	       (last->outcome == OUTCOME_OK || last->outcome == OUTCOME_MISSING_OUTPUT);
}

/*
 * A shell's exit status is only its last command's, so stderr may tell of a failure that the status hides.
 * Lines that call themselves warnings do not, nor do the indented lines that go with them.
 */
static bool suggests_failure(const struct capture *stderr_capture)
{
	g_autoptr(GString) text = capture_render(stderr_capture, TRANSCRIPT_STREAM_BYTES);
	return !g_regex_match_simple(
		"\\A(?:\\n|.*(?:warning:|deprecation:|\\[notice\\]|\\bwarn |npm notice).*+(?:\\n[ \\t].*+)*+)*+\\z",
		text->str, G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

static int run_step(struct agent *agent, const struct step *planned, struct error *error)
{
	const struct run *run = agent->run;
	int64_t left_ms = (agent->chat.deadline_us - clock_now_us()) / 1000 + 1;
	struct run_request request = {
		.code = planned->code,
		.language = planned->language,
		.env = run->request->env,
		.door = run->request->door,
		.cwd = run->request->cwd,
		.expect = run->request->expect,
		.timeout_ms = CLAMP(left_ms, 1, agent->chat.timeout_ms),
		.install_missing = run->request->install_missing,
	};
	run_result_clear(&agent->last);
	agent->has_run = true;
	int status = subtask_perform(run->view, &request, run->io, SUBTASK_STREAMED, &agent->last, error);
	agent->has_started |= agent->last.started;
	return status;
}

static json_t *code_to_json(const struct step *step)
{
	size_t size;
	const char *code = g_bytes_get_data(step->code, &size);
	return text_to_json(code ?: "", size);
}

/* @ran is the latest step, or NULL for a reply that had none. */
static void add_to_transcript(struct agent *agent, const char *text, const struct step *ran)
{
	json_t *step = json_pack("{ss ss? so?}", "reply", text, "language", ran ? ran->language->name : NULL,
				 "code", ran ? code_to_json(ran) : NULL);
	g_autoptr(json_t) result =
		ran ? run_result_to_json_within(&agent->last, TRANSCRIPT_STREAM_BYTES) : NULL;
	static const char *const kept[] = { "outcome", "exit_code", "stdout", "stderr", "attempts" };
	for (size_t i = 0; i < G_N_ELEMENTS(kept); i++)
		json_object_set(step, kept[i], json_object_get(result, kept[i]) ?: json_null());
	json_array_append_new(agent->steps, step);
}

static int check_time(const struct agent *agent, struct error *error)
{
	return clock_now_us() < agent->chat.deadline_us ? 0 : fail(error, ERROR_TIMEOUT, "the time is up");
}

/* Runs the reply's steps in order, until one fails. */
static int run_steps(struct agent *agent, const char *text, const struct reply *reply, struct turn *turn,
		     struct error *error)
{
	if (reply->step_count == 0)
		add_to_transcript(agent, text, NULL);
	for (unsigned i = 0; i < reply->step_count && (i == 0 || last_step_succeeded(agent)); i++) {
		if (i > 0 && check_time(agent, error) < 0)
			return -1;
		const struct step *step = &reply->steps[i];
		g_autoptr(json_t) code = code_to_json(step);
		chat_report_progress(&agent->chat, "%s[agent] step %zu: running that in %s\n",
				     json_string_value(code), json_array_size(agent->steps) + 1,
				     step->language->name);
		if (run_step(agent, step, error) < 0)
			return -1;
		add_to_transcript(agent, i == 0 ? text : "", step);
		prompt_add_step(turn->feedback, reply, i, &agent->last);
		turn->has_suspect_stderr |= suggests_failure(&agent->last.output[STREAM_STDERR]);
		turn->steps_run++;
	}
	return 0;
}

static enum follow_up choose_follow_up(const struct agent *agent, const struct reply *reply,
				       const struct turn *turn)
{
	if (!last_step_succeeded(agent) || agent->last.missing)
		return FOLLOW_UP_MORE_WORK;
	bool needs_confirming =
		reply->verdict == VERDICT_COMPLETED && !reply->flaw && turn->has_suspect_stderr;
	return needs_confirming ? FOLLOW_UP_CONFIRMATION : FOLLOW_UP_NEXT_STEP_OR_VERDICT;
}

/*
 * Tells the model how its reply went. Returns whether the previous reply had the same code and failed in the
 * same way.
 */
static bool send_feedback(struct agent *agent, const struct reply *reply, const struct turn *turn,
			  enum follow_up follow_up)
{
	prompt_add_follow_up(turn->feedback, reply, turn->steps_run, follow_up);
	json_t *message = text_to_json(turn->feedback->str, turn->feedback->len);
	bool is_progress = turn->steps_run > 0 && last_step_succeeded(agent) && !reply->flaw &&
			   follow_up != FOLLOW_UP_CONFIRMATION;
	g_autoptr(json_t) before = agent->last_failure;
	agent->last_failure = is_progress ? NULL : json_pack("[O]", message);
	for (unsigned i = 0; !is_progress && i < reply->step_count; i++)
		json_array_append_new(agent->last_failure, code_to_json(&reply->steps[i]));
	chat_add(&agent->chat, "user", message);
	return json_equal(before, agent->last_failure);
}

static enum ending accept_verdict(struct agent *agent, struct reply *reply)
{
	agent->summary = g_steal_pointer(&reply->summary);
	return reply->verdict == VERDICT_COMPLETED ? COMPLETED : GAVE_UP;
}

/* Returns an ending, or -1. */
static int run_turn(struct agent *agent, struct error *error)
{
	chat_report_progress(&agent->chat, "[agent] step %zu: asking the model\n",
			     json_array_size(agent->steps) + 1);
	const char *text = chat_complete(&agent->chat, error);
	if (!text)
		return -1;
	cleanup_reply struct reply reply = reply_parse(text, agent->chat.was_truncated);
	g_autoptr(GString) feedback = g_string_new(NULL);
	struct turn turn = { .feedback = feedback };
	if (run_steps(agent, text, &reply, &turn, error) < 0)
		return -1;
	if (agent->last.outcome == OUTCOME_CANCELLED || agent->last.outcome == OUTCOME_UNAVAILABLE)
		return INTERRUPTED;

	enum follow_up follow_up = choose_follow_up(agent, &reply, &turn);
	bool is_done = reply.verdict == VERDICT_COMPLETED && !reply.flaw &&
		       follow_up == FOLLOW_UP_NEXT_STEP_OR_VERDICT;
	if (is_done || reply.verdict == VERDICT_FAILED)
		return (int)accept_verdict(agent, &reply);
	if (check_time(agent, error) < 0)
		return -1;
	if (!send_feedback(agent, &reply, &turn, follow_up))
		return GOES_ON;
	/* A model that repeats itself has by now seen the stderr that it was asked about. */
	return follow_up == FOLLOW_UP_CONFIRMATION ? (int)accept_verdict(agent, &reply) : STUCK;
}

static int run_turns(struct agent *agent, struct error *error)
{
	chat_add(&agent->chat, "system", prompt_rules(agent->run));
	chat_add(&agent->chat, "user", prompt_task(agent->run));
	for (unsigned number = 1; number <= run_request_max_steps(agent->run->request); number++) {
		int ending = run_turn(agent, error);
		if (ending != GOES_ON)
			return ending;
	}
	return OUT_OF_STEPS;
}

/*
 * Marks a task that was not completed as failed. Until now the result is that of the last step, which may
 * well have exited with 0.
 */
static void set_unfinished(const struct agent *agent, enum ending ending)
{
	struct run *run = agent->run;
	if (ending == GAVE_UP)
		run_add_hint(run, "The model gave up: %s.", agent->summary);
	else if (ending == STUCK)
		run_add_hint(run, "The model failed in the same way twice running.");
	else
		run_add_hint(run, "The task was not complete within its limit of %u for `max_steps`.",
			     run_request_max_steps(run->request));

	struct run_result *result = run->result;
	if (result->outcome == OUTCOME_MISSING_OUTPUT)
		return;
	if (result->outcome == OUTCOME_OK) {
		result->cause = CAUSE_UNKNOWN;
		result->exit_code = 1;
	} else if (result->outcome == OUTCOME_TIMEOUT) {
		result->exit_code = 1;
	}
	if (result->outcome != OUTCOME_MEMORY)
		result->outcome = OUTCOME_ERROR;
}

static int set_cut_short(const struct agent *agent, const struct error *error)
{
	struct run_result *result = agent->run->result;
	result->exit_code = -1;
	result->signal = 0;
	g_clear_pointer(&result->hint, g_free);
	if (error->kind != ERROR_TIMEOUT && error->kind != ERROR_CANCELLED)
		return -1;
	result->outcome = error->kind == ERROR_TIMEOUT ? OUTCOME_TIMEOUT : OUTCOME_CANCELLED;
	result->limit = error->kind == ERROR_TIMEOUT ? LIMIT_TIME : LIMIT_NONE;
	return 0;
}

int execute_task(struct run *run, void *user, struct error *error)
{
	(void)user;
	/*
	 * Each step and each request to the model gets half the time, so one that hangs leaves time for
	 * another.
	 */
	int64_t timeout_ms = run_request_timeout_ms(run->request);
	int64_t reply_timeout_ms = timeout_ms ? timeout_ms / 2 + 1 : DEFAULT_REPLY_TIMEOUT_MS;
	g_autoptr(json_t) messages = json_array();
	struct agent agent = {
		.run = run,
		.chat = { run, messages, deadline_after_ms(timeout_ms), reply_timeout_ms },
		.last = RUN_RESULT_INIT,
		.steps = json_array(),
	};
	if (run->io->on_start)
		run->io->on_start(run->io->user, 0);
	int ending = run_turns(&agent, error);

	struct run_result *result = run->result;
	result_adopt(result, &agent.last);
	/* A task whose sandbox was lost before its first step has done nothing, and may begin again. */
	result->started = agent.has_started || ending != INTERRUPTED;
	result->agent = json_pack("{so so}", "summary", text_or_null(agent.summary), "steps", agent.steps);
	if (ending == COMPLETED)
		chat_report_progress(&agent.chat, "[agent] completed: %s\n", agent.summary);
	else if (ending > COMPLETED && ending != INTERRUPTED)
		set_unfinished(&agent, ending);
	int status = ending < 0 ? set_cut_short(&agent, error) : 0;
	run_result_clear(&agent.last);
	json_decref(agent.last_failure);
	g_free(agent.summary);
	return status;
}
