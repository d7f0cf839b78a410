/* `sandlot doctor`: prints the results of doctor_checks.c. */
#include "cli/common/print.h"
#include "cli/local/commands.h"
#include "cli/local/doctor_checks.h"

static const char *text_of(const json_t *check, const char *name)
{
	return json_string_value(json_object_get(check, name));
}

static GString *as_table(json_t *checks, bool can_run)
{
	GString *table = g_string_new(NULL);
	const char *group = NULL;
	size_t index;
	json_t *check;
	json_array_foreach(checks, index, check) {
		if (g_strcmp0(group, text_of(check, "group")) != 0)
			g_string_append_printf(table, "%s\n", group = text_of(check, "group"));
		g_string_append_printf(table, "  %-8s %-13s %s\n", text_of(check, "status"),
				       text_of(check, "name"),
				       text_of(check, "detail") ? text_of(check, "detail") : "");
		if (text_of(check, "remedy"))
			g_string_append_printf(table, "%25s%s\n", "", text_of(check, "remedy"));
	}
	return g_string_append(table, can_run ? "\nSandlot can run code here.\n"
					      : "\nSandlot cannot run code here.\n");
}

static int doctor_main(const struct options *options, struct error *error)
{
	cleanup_setup struct setup setup = { 0 };
	if (options->operands[0])
		return fail(error, ERROR_INVALID, "doctor takes no arguments");
	if (setup_from_options(&setup, options, error) < 0)
		return -1;

	bool can_run = false;
	g_autoptr(json_t) checks = doctor_run_checks(&setup, &can_run);
	g_autoptr(json_t) report = json_pack("{sb sO}", "ok", can_run, "checks", checks);
	g_autoptr(GString) text =
		option_value(options, OPTION_JSON) ? json_to_line(report) : as_table(checks, can_run);
	return print_bytes(text->str, text->len, error) < 0 ? -1 : !can_run;
}

const struct command doctor_command = {
	"doctor",
	FOR_DOCTOR,
	"Check what works on this machine",
	"Usage: sandlot doctor [OPTIONS]\n\n"
	"Tries each wall, limit, language and back end in real sandboxes, and says what is weak or missing and how\n"
	"to fix it. The exit status is 0 if code can run here, else 1.\n",
	doctor_main,
};
