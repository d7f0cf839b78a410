/* `sandlot agent`: a foreground run whose request is a task for a model. */
#include <string.h>

#include "cli/client/commands.h"
#include "cli/local/foreground.h"

static int build_task_request(struct run_request *request, const struct options *options,
			      const struct setup *setup, struct error *error)
{
	(void)setup;
	if (options_expect_operands(options, 1, 1, error) < 0)
		return -1;
	request->task = g_bytes_new(options->operands[0], strlen(options->operands[0]));
	return 0;
}

static int agent_main(const struct options *options, struct error *error)
{
	return run_in_foreground(options, build_task_request, error);
}

const struct command agent_command = {
	.name = "agent",
	.scope = FOR_AGENT,
	.help = "Usage: sandlot agent [OPTIONS] TASK\n\n"
		"Has a language model carry out TASK in a new sandbox, a step of Python or bash at a time. The model\n"
		"is any OpenAI-compatible endpoint; its key, if it needs one, is SANDLOT_MODEL_KEY. With --sandbox\n"
		"it is the server's model. Progress goes to stderr. The default timeout is 300 seconds in all.\n\n"
		"  export SANDLOT_MODEL_URL=http://127.0.0.1:8080/v1\n"
		"  sandlot agent --workspace . --expect totals.csv 'Sum sales.csv by region into totals.csv'\n\n"
		"The exit status is 0 only if the model finished, its last step ran cleanly and the expected files\n"
		"exist; 124 on a timeout; 123 when an expected file is missing; 125 when the model could not be asked.\n",
	.run = agent_main,
	.build_request = build_task_request,
};
