#include "engine/agent/agent.h"

#include "base/clock.h"
#include "engine/agent/chat.h"
#include "engine/agent/prompt.h"
#include "engine/agent/reply.h"
#include "engine/fresh.h"

enum {
	PATIENCE_WITHOUT_TIMEOUT_MS = 600000,
	TRANSCRIPT_STREAM_BYTES = 4000
};

enum ending {
	GOES_ON,
	COMPLETED,
	GAVE_UP,
	STUCK,
	OUT_OF_STEPS,
	INTERRUPTED /* by an error, or by the end of the last step */
};

struct agent {
	struct run *run;
	struct chat chat;
	struct run_result last; /* of the latest step that ran */
	bool has_run;
	bool has_started; /* some step's code may have */
	json_t *steps;
	json_t *last_complaint; /* about the latest reply, with its code; NULL if there was none */
	char *summary;
};

/* A shell's exit status is only its last command's, so stderr counts too. */
static bool last_step_was_clean(const struct agent *agent)
{
	const struct run_result *last = &agent->last;
	return agent->has_run && last->exit_code == 0 && last->output[STREAM_STDERR].total_bytes == 0 &&
	       (last->outcome == OUTCOME_OK || last->outcome == OUTCOME_MISSING_OUTPUT);
}

static int run_step(struct agent *agent, const struct reply *reply, struct error *error)
{
	const struct run *run = agent->run;
	g_autoptr(GBytes) code = g_bytes_new(reply->code->str, reply->code->len);
	int64_t left_ms = (agent->chat.deadline_us - clock_now_us()) / 1000 + 1;
	struct run_request request = {
		.code = code,
		.language = reply->language,
		.env = run->request->env,
		.cwd = run->request->cwd,
		.expect = run->request->expect,
		.timeout_ms = CLAMP(left_ms, 1, agent->chat.patience_ms),
		.install_missing = run->request->install_missing,
		.skip_file_list = true,
	};
	struct run_io io = run_io_for_errand(run->io);
	io.on_output = run->io->on_output;
	run_result_clear(&agent->last);
	agent->has_run = true;
	struct run step = { .site = run->site, .request = &request, .io = &io, .result = &agent->last };
	int status = run_perform(&step, execute_fresh, NULL, error);
	agent->has_started |= agent->last.started;
	return status;
}

static void transcribe(struct agent *agent, const char *text, const struct reply *reply)
{
	json_t *step = json_pack("{ss ss? so?}", "reply", text, "language",
				 reply->language ? reply->language->name : NULL, "code",
				 reply->code ? text_to_json(reply->code->str, reply->code->len) : NULL);
	g_autoptr(json_t) result =
		reply->code ? run_result_to_json_within(&agent->last, TRANSCRIPT_STREAM_BYTES) : NULL;
	static const char *const kept[] = { "outcome", "exit_code", "stdout", "stderr", "attempts" };
	for (size_t i = 0; i < G_N_ELEMENTS(kept); i++)
		json_object_set(step, kept[i], json_object_get(result, kept[i]) ?: json_null());
	json_array_append_new(agent->steps, step);
}

/* Tells the model how its reply fared. Returns STUCK if the same reply has failed in the same way before. */
static enum ending answer(struct agent *agent, const struct reply *reply)
{
	bool is_clean = last_step_was_clean(agent);
	json_t *message = reply->code ? prompt_outcome(&agent->last, is_clean) : prompt_no_step();
	g_autoptr(json_t) before = agent->last_complaint;
	agent->last_complaint =
		reply->code && is_clean
			? NULL
			: json_pack("[O o]", message, text_or_null(reply->code ? reply->code->str : NULL));
	chat_add(&agent->chat, "user", message);
	return json_equal(before, agent->last_complaint) ? STUCK : GOES_ON;
}

/* Returns an ending, or -1. */
static int take_turn(struct agent *agent, unsigned number, struct error *error)
{
	chat_narrate(&agent->chat, "[agent] step %u: asking the model\n", number);
	const char *text = chat_ask(&agent->chat, error);
	if (!text)
		return -1;
	cleanup_reply struct reply reply = reply_parse(text);
	if (reply.code) {
		chat_narrate(&agent->chat, "%s[agent] step %u: running that in %s\n", reply.code->str, number,
			     reply.language->name);
		if (run_step(agent, &reply, error) < 0)
			return -1;
	}
	transcribe(agent, text, &reply);

	enum outcome outcome = agent->last.outcome;
	if (outcome == OUTCOME_CANCELLED || outcome == OUTCOME_UNAVAILABLE)
		return INTERRUPTED;
	bool is_done =
		reply.verdict == VERDICT_COMPLETED && last_step_was_clean(agent) && !agent->last.missing;
	if (is_done || reply.verdict == VERDICT_FAILED) {
		agent->summary = g_steal_pointer(&reply.summary);
		return is_done ? COMPLETED : GAVE_UP;
	}
	if (clock_now_us() >= agent->chat.deadline_us)
		return fail(error, ERROR_TIMEOUT, "the time is up");
	return (int)answer(agent, &reply);
}

static int converse(struct agent *agent, struct error *error)
{
	chat_add(&agent->chat, "system", prompt_rules(agent->run));
	chat_add(&agent->chat, "user", prompt_task(agent->run));
	for (unsigned number = 1; number <= run_request_max_steps(agent->run->request); number++) {
		int ending = take_turn(agent, number, error);
		if (ending != GOES_ON)
			return ending;
	}
	return OUT_OF_STEPS;
}

/* The result is the last step's so far, and that step may well have exited with 0. */
static void set_unfinished(const struct agent *agent, enum ending ending)
{
	struct run *run = agent->run;
	if (ending == GAVE_UP)
		run_remark(run, "The model gave up: %s.", agent->summary);
	else if (ending == STUCK)
		run_remark(run, "The model failed in the same way twice running.");
	else
		run_remark(run, "The task was not complete within its limit of %u for `max_steps`.",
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
	/* A step or a question that hangs leaves time for another. */
	int64_t timeout_ms = run_request_timeout_ms(run->request);
	int64_t patience_ms = timeout_ms ? timeout_ms / 2 + 1 : PATIENCE_WITHOUT_TIMEOUT_MS;
	g_autoptr(json_t) messages = json_array();
	struct agent agent = {
		.run = run,
		.chat = { run, messages, deadline_after_ms(timeout_ms), patience_ms },
		.last = RUN_RESULT_INIT,
		.steps = json_array(),
	};
	if (run->io->on_start)
		run->io->on_start(run->io->user, 0);
	int ending = converse(&agent, error);

	struct run_result *result = run->result;
	result_take_over(result, &agent.last);
	/* A task whose sandbox was lost before its first step has done nothing, and may begin again. */
	result->started = agent.has_started || ending != INTERRUPTED;
	result->agent = json_pack("{so so}", "summary", text_or_null(agent.summary), "steps", agent.steps);
	if (ending == COMPLETED)
		chat_narrate(&agent.chat, "[agent] completed: %s\n", agent.summary);
	else if (ending > COMPLETED && ending != INTERRUPTED)
		set_unfinished(&agent, ending);
	int status = ending < 0 ? set_cut_short(&agent, error) : 0;
	run_result_clear(&agent.last);
	json_decref(agent.last_complaint);
	g_free(agent.summary);
	return status;
}
