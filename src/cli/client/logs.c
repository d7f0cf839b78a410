/* `sandlot logs`: lists a sandbox's background processes, or prints the output of one. */
#include <inttypes.h>

#include "base/cleanup.h"
#include "cli/client/commands.h"
#include "cli/client/rest_client.h"
#include "cli/client/table.h"
#include "cli/common/print.h"

struct log_stream {
	const struct options *options;
	bool ended;
};

static int list_processes(const struct rest_client *client, const struct options *options,
			  struct error *error)
{
	static const struct column columns[] = {
		{ "PROCESS", "id" },
		{ "NAME", "name" },
		{ "STATE", "state" },
		{ "EXIT", "exit_code" },
		{ "CREATED", "created_at" },
		{ "COMMAND", "command" },
		{ NULL },
	};
	if (option_value(options, OPTION_FOLLOW))
		return fail(error, ERROR_INVALID, "--follow needs a PROCESS; leave it out to list them");
	g_autoptr(json_t) page = rest_client_call(client, "GET", "/processes", NULL, error);
	return page ? print_items(options, json_object_get(page, "items"), columns, error) : -1;
}

static int print_chunk(const struct options *options, const json_t *chunk, struct error *error)
{
	if (option_value(options, OPTION_JSON))
		return print_json(chunk, error);
	g_autoptr(GString) bytes = member_bytes(chunk, "text", "base64");
	if (!g_str_equal(member_text(chunk, "stream"), "stderr"))
		return print_bytes(bytes->str, bytes->len, error);
	print_error_bytes(bytes->str, bytes->len);
	return 0;
}

static void warn_of_dropped_bytes(const json_t *count)
{
	if (json_integer_value(count))
		say("%" PRId64 " bytes are left out here: the server keeps only the end of the output",
		    (int64_t)json_integer_value(count));
}

static int handle_event(void *context, const char *name, const char *data, struct error *error)
{
	struct log_stream *stream = context;
	g_autoptr(json_t) event = json_loads(data, JSON_ALLOW_NUL, NULL);
	if (g_str_equal(name, "dropped"))
		warn_of_dropped_bytes(json_object_get(event, "bytes"));
	stream->ended |= g_str_equal(name, "result");
	return json_object_get(event, "stream") ? print_chunk(stream->options, event, error) : 0;
}

static int print_output(const struct rest_client *client, const struct options *options, struct error *error)
{
	bool follow = option_value(options, OPTION_FOLLOW);
	struct log_stream stream = { options };
	g_autofree char *path =
		escaped_path("/processes/", options->operands[1], follow ? "/output?follow=true" : "/output");
	g_autoptr(json_t) page =
		rest_client_send(client, (struct http_request){ .url = path, .context = &stream },
				 follow ? handle_event : NULL, error);
	if (!page)
		return -1;
	if (follow)
		return stream.ended
			       ? 0
			       : fail(error, ERROR_UNAVAILABLE, "the server left before the process ended");

	warn_of_dropped_bytes(json_object_get(page, "dropped_bytes"));
	const json_t *chunks = json_object_get(page, "items");
	for (size_t i = 0; i < json_array_size(chunks); i++)
		if (print_chunk(options, json_array_get(chunks, i), error) < 0)
			return -1;
	return 0;
}

static int logs_main(const struct options *options, struct error *error)
{
	cleanup_rest_client struct rest_client client = { 0 };
	if (options_expect_operands(options, 1, 2, error) < 0 ||
	    rest_client_open(&client, options, error) < 0 ||
	    rest_client_select(&client, options->operands[0], error) < 0)
		return -1;
	return (options->operands[1] ? print_output : list_processes)(&client, options, error);
}

const struct command logs_command = {
	.name = "logs",
	.scope = FOR_LOGS,
	.help = "Usage: sandlot logs [OPTIONS] SANDBOX [PROCESS]\n\n"
		"Prints what a background process has written: its stdout on stdout, and its stderr on stderr. Without\n"
		"PROCESS, lists the sandbox's processes. Ctrl-C leaves the process running.\n\n"
		"  sandlot logs work\n"
		"  sandlot logs --follow work 5f0c2a7e91d3b846\n\n" SERVER_HELP,
	.run = logs_main,
};
